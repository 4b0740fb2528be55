#include "gateway/clients/clients.h"

#include "gateway/api/requests.h"
#include "gateway/clients/internal.h"
#include "gateway/pausing/origins.h"
#include "protocol/emit.h"
#include "support/memory.h"

long clients_idle_timeout_s(const struct clients *clients)
{
    long timeout_ms = clients->settings.idle_timeout_ms;
    return timeout_ms > 0 ? (timeout_ms + 999) / 1000 : INT32_MAX;
}

static void write_create_body(const struct clients *clients, const char *client,
                              struct buffer *body)
{
    const struct list *allow_out = clients->settings.allow_out;
    emit_begin_object(body);
    emit_text_member(body, "templateID", clients->settings.template_name);
    emit_integer_member(body, "timeout", clients_idle_timeout_s(clients));
    emit_key(body, "metadata");
    emit_object_of(body, "client", span_of(client));
    emit_bool_member(body, "allow_internet_access",
                     !clients->settings.is_offline && allow_out->count == 0);
    emit_key(body, "network");
    emit_begin_object(body);
    emit_key(body, "allowOut");
    emit_begin_array(body);
    for (size_t i = 0; i < allow_out->count; i++) {
        emit_item(body);
        emit_string(body, span_of(allow_out->items[i]));
    }
    emit_end_array(body);
    emit_end_object(body);
    emit_end_object(body);
}

bool clients_check_settings(struct client_settings settings, struct error *err)
{
    AUTO(buffer_free) struct buffer body = {0};
    write_create_body(&(struct clients){.settings = settings}, "", &body);
    AUTO(sandbox_spec_free) struct sandbox_spec spec = {0};
    return requests_parse_create(buffer_span(&body), &spec, err);
}

void clients_acquire_sandbox(const struct clients *clients, const char *client,
                             sandbox_pool_acquired *acquired, void *arg)
{
    const struct control *control = clients->settings.control;
    AUTO(buffer_free) struct buffer body = {0};
    write_create_body(clients, client, &body);
    AUTO(sandbox_spec_free) struct sandbox_spec spec = {0};
    struct error err;
    if (requests_parse_create(buffer_span(&body), &spec, &err) &&
        origins_resolve(control->pool, control->catalog, &spec, &err))
        sandbox_pool_acquire(control->pool, sandbox_spec_copy(&spec), acquired, arg);
    else
        acquired(arg, NULL, &err);
}

bool clients_check_acquired(struct clients *clients, struct sandbox *sandbox,
                            const struct error *cause, struct error *err)
{
    if (sandbox == NULL) {
        creation_note_failure(cause, err);
        return false;
    }
    creation_note_success(sandbox);
    keep_alive_watch(clients, sandbox);
    return true;
}

struct sandbox *clients_find_sandbox(const struct clients *clients, const char *id)
{
    return sandbox_pool_find(clients->settings.control->pool, id);
}

struct clients *clients_new(struct http_server *server, struct client_settings settings)
{
    struct clients *clients = NEW(struct clients);
    clients->settings = settings;
    mcp_sandboxes_add_routes(server, clients);
    jupyter_sandboxes_add_routes(server, clients);
    return clients;
}

void clients_free(struct clients *clients)
{
    if (clients == NULL)
        return;
    mcp_sandboxes_free(clients);
    jupyter_sandboxes_free(clients);
    keep_alive_free(clients);
    free(clients);
}
