#include "server/interpreter/routes.h"

#include "protocol/document.h"
#include "protocol/emit.h"
#include "server/http/reply.h"
#include "server/interpreter/cell.h"
#include "server/interpreter/fork.h"

static bool parse_body(const struct http_call *call, json_t **body, struct error *err)
{
    struct span text = span_trim(call->body).size > 0 ? call->body : span_of("{}");
    return document_parse(text, body, err) || error_wrap(err, "Request body");
}

/* Connections are accepted only once the default context is ready, so to answer is to be well. */
static bool get_health(void *registry, const struct http_call *call, struct error *err)
{
    http_reply_json(call->request, span_of("\"OK\""));
    return true;
}

static bool read_variables(json_t *body, json_t **variables, struct error *err)
{
    json_t *given = json_object_get(body, "env_vars");
    bool is_absent = given == NULL || json_is_null(given) ||
                     (json_is_string(given) && json_string_length(given) == 0);
    if (!is_absent && !document_check_variables(given, err))
        return error_wrap(err, "env_vars");
    *variables = json_object_size(given) > 0 ? given : NULL;
    return true;
}

static bool post_execute(void *registry, const struct http_call *call, struct error *err)
{
    json_auto_t *body = NULL;
    const char *id;
    const char *language;
    json_t *variables;
    if (!parse_body(call, &body, err) || !document_optional_text(body, "context_id", &id, err) ||
        !document_optional_text(body, "language", &language, err) ||
        !read_variables(body, &variables, err))
        return false;

    const json_t *code = json_object_get(body, "code");
    if (!json_is_string(code))
        return error_set(err, ERROR_MALFORMED, "code is required, and must be a string");
    if (id != NULL && language != NULL)
        return error_set(err, ERROR_INVALID, "Give context_id or language, but not both");

    struct context *context;
    if (id != NULL ? !registry_find(registry, id, &context, err)
                   : !registry_default(registry, language, &context, err))
        return false;
    cell_submit(context, call, (struct span){json_string_value(code), json_string_length(code)},
                variables);
    return true;
}

static void describe_context(struct buffer *out, const struct context *context)
{
    buffer_printf(out, "{\"id\":\"%s\",\"language\":", context_id(context));
    emit_string(out, span_of(context_language(context)->name));
    buffer_add_text(out, ",\"cwd\":");
    emit_string(out, span_of(context_cwd(context)));
    buffer_add_text(out, "}");
}

static void on_created(void *request, struct context *context, const struct error *err)
{
    if (err != NULL) {
        http_reply_error(request, err);
        return;
    }
    AUTO(buffer_free) struct buffer json = {0};
    describe_context(&json, context);
    http_reply_json(request, buffer_span(&json));
}

static bool post_context(void *registry, const struct http_call *call, struct error *err)
{
    json_auto_t *body = NULL;
    const char *language;
    const char *cwd;
    struct context *context;
    if (!parse_body(call, &body, err) ||
        !document_optional_text(body, "language", &language, err) ||
        !document_optional_text(body, "cwd", &cwd, err) ||
        !registry_create(registry, language, cwd, &context, err))
        return false;
    readiness_await(context, on_created, call->request);
    return true;
}

static bool post_fork(void *registry, const struct http_call *call, struct error *err)
{
    struct context *context;
    if (!registry_find(registry, call->id, &context, err))
        return false;
    fork_submit(registry, context, on_created, call->request);
    return true;
}

static void list_context(void *arg, const struct context *context)
{
    struct buffer *json = arg;
    if (json->size > strlen("["))
        buffer_add_text(json, ",");
    describe_context(json, context);
}

static bool get_contexts(void *registry, const struct http_call *call, struct error *err)
{
    AUTO(buffer_free) struct buffer json = {0};
    buffer_add_text(&json, "[");
    registry_each(registry, list_context, &json);
    buffer_add_text(&json, "]");
    http_reply_json(call->request, buffer_span(&json));
    return true;
}

static void describe_language(struct buffer *out, const char *name,
                              struct installation installation)
{
    AUTO(language_free) struct language language = {0};
    struct error why;
    bool is_available = language_find(name, installation, &language, &why);
    buffer_add_text(out, "{\"name\":");
    emit_string(out, span_of(name));
    buffer_add_text(out, ",\"kernel\":");
    emit_string(out, span_of(language_kernel_name(&language)));
    buffer_printf(out, ",\"available\":%s", is_available ? "true" : "false,\"reason\":");
    if (!is_available)
        emit_string(out, span_of(why.text));
    buffer_add_text(out, "}");
}

static bool get_languages(void *registry, const struct http_call *call, struct error *err)
{
    struct installation installation = registry_installation(registry);
    AUTO(list_free) struct list names = language_names(installation);
    AUTO(buffer_free) struct buffer json = {0};
    for (size_t i = 0; i < names.count; i++) {
        buffer_add_text(&json, i > 0 ? "," : "[");
        describe_language(&json, names.items[i], installation);
    }
    buffer_add_text(&json, "]");
    http_reply_json(call->request, buffer_span(&json));
    return true;
}

static void reply_null(void *request)
{
    http_reply_json(request, span_of("null"));
}

static void on_restarted(void *request, struct context *context, const struct error *err)
{
    if (err != NULL)
        http_reply_error(request, err);
    else
        reply_null(request);
}

static bool post_restart(void *registry, const struct http_call *call, struct error *err)
{
    struct context *context;
    if (!registry_find(registry, call->id, &context, err))
        return false;
    context_restart(context);
    readiness_await(context, on_restarted, call->request);
    return true;
}

static bool delete_context(void *registry, const struct http_call *call, struct error *err)
{
    struct context *context;
    if (!registry_find(registry, call->id, &context, err))
        return false;
    registry_delete(registry, context, reply_null, call->request);
    return true;
}

void interpreter_add_routes(struct http_server *server, struct registry *registry)
{
    static const struct http_route routes[] = {
        {EVHTTP_REQ_POST, "/execute", post_execute},
        {EVHTTP_REQ_GET, "/health", get_health},
        {EVHTTP_REQ_GET, "/languages", get_languages},
        {EVHTTP_REQ_GET, "/contexts", get_contexts},
        {EVHTTP_REQ_POST, "/contexts", post_context},
        {EVHTTP_REQ_POST, "/contexts/{id}/restart", post_restart},
        {EVHTTP_REQ_POST, "/contexts/{id}/fork", post_fork},
        {EVHTTP_REQ_DELETE, "/contexts/{id}", delete_context},
        {0},
    };
    http_server_add_routes(server, routes, registry);
}
