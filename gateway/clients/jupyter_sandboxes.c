/*
 * The gateway's backend for Jupyter's API. Each kernel is the one context in use in a new sandbox.
 * The gateway polls that context to list its state. Under /sandboxes/ID, the whole API is that of
 * one running sandbox instead.
 */
#include "common/jupyter/api.h"
#include "gateway/clients/internal.h"
#include "gateway/proxy/targets.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "support/system.h"
#include "support/timer.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    POLL_INTERVAL_MS = 5000,
    MAX_MODEL_SIZE = 4096,
};

struct sandbox_kernel {
    struct clients *clients;
    struct jupyter_kernel model; /* its id is "" until the sandbox has given one */
    char sandbox_id[SANDBOX_ID_SIZE];
    jupyter_created *created; /* NULL once it has been called */
    void *arg;
    struct http_exchange *exchange; /* may be NULL */
    struct buffer reply;
    struct event *poll_timer;
    LIST_ENTRY(sandbox_kernel) link;
};

static void kernel_free(struct sandbox_kernel *kernel)
{
    LIST_REMOVE(kernel, link);
    http_exchange_free(kernel->exchange);
    buffer_free(&kernel->reply);
    event_free(kernel->poll_timer);
    free(kernel);
}

static void kill_and_free(struct sandbox_kernel *kernel)
{
    struct sandbox *sandbox = clients_find_sandbox(kernel->clients, kernel->sandbox_id);
    kernel_free(kernel);
    if (sandbox != NULL)
        sandbox_kill(sandbox, "killed");
}

static bool is_listed(const struct sandbox_kernel *kernel)
{
    return kernel->created == NULL &&
           clients_find_sandbox(kernel->clients, kernel->sandbox_id) != NULL;
}

static struct sandbox_kernel *find_kernel(const struct clients *clients, const char *id)
{
    struct sandbox_kernel *kernel;
    LIST_FOREACH(kernel, &clients->kernels, link)
        if (strcasecmp(kernel->model.id, id) == 0 && is_listed(kernel))
            return kernel;
    return NULL;
}

/* Asking the sandbox for the kernel's model. */

static void update_model(struct sandbox_kernel *kernel, const json_t *model)
{
    const char *state = document_text(json_object_get(model, "execution_state"));
    bool is_busy = state != NULL && strcmp(state, "busy") == 0;
    double connection_count = json_number_value(json_object_get(model, "connections"));
    snprintf(kernel->model.state, sizeof kernel->model.state, "%s", is_busy ? "busy" : "idle");
    kernel->model.connection_count = (int)MAX(MIN(connection_count, UINT16_MAX), 0);
    if (is_busy || connection_count > 0)
        kernel->model.last_activity_unix_ms = system_unix_ms();
}

static void finish_creating(struct sandbox_kernel *kernel, const json_t *reply)
{
    jupyter_created *created = kernel->created;
    void *arg = kernel->arg;
    const char *id = document_text(json_object_get(reply, "id"));
    if (id != NULL && strlen(id) == UUID_SIZE - 1 && find_kernel(kernel->clients, id) == NULL) {
        char own_id[UUID_SIZE]; /* the callback may remove the kernel */
        memcpy(own_id, id, UUID_SIZE);
        memcpy(kernel->model.id, id, UUID_SIZE);
        kernel->created = NULL;
        created(arg, own_id, NULL);
        return;
    }
    const char *message = document_text(json_object_get(reply, "message"));
    struct error err;
    error_set(&err, ERROR_SYSTEM, "%.1000s",
              message != NULL ? message : "The sandbox did not start the kernel");
    kill_and_free(kernel);
    created(arg, NULL, &err);
}

static void on_received(void *arg, struct evbuffer *bytes)
{
    struct sandbox_kernel *kernel = arg;
    http_collect_body(&kernel->reply, bytes, MAX_MODEL_SIZE);
}

static void on_ended(void *arg, int status, const struct error *cause)
{
    struct sandbox_kernel *kernel = arg;
    http_exchange_free(kernel->exchange);
    kernel->exchange = NULL;
    json_auto_t *reply = NULL;
    struct error ignored;
    if (document_parse(buffer_span(&kernel->reply), &reply, &ignored))
        update_model(kernel, reply);
    buffer_clear(&kernel->reply);

    timer_start(kernel->poll_timer, POLL_INTERVAL_MS);
    if (kernel->created != NULL)
        finish_creating(kernel, reply);
    else if (status == HTTP_STATUS_NOT_FOUND)
        kill_and_free(kernel);
}

static void ask(struct sandbox_kernel *kernel, const struct sandbox *sandbox,
                struct http_client_request request)
{
    static const struct http_client_observer observer = {.received = on_received,
                                                         .ended = on_ended};
    kernel->exchange = http_client_send(sandbox->upstream, request, &observer, kernel);
}

static void on_poll_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox_kernel *kernel = arg;
    const struct sandbox *sandbox = clients_find_sandbox(kernel->clients, kernel->sandbox_id);
    if (sandbox == NULL) {
        kernel_free(kernel);
        return;
    }
    AUTO(freep) char *target = text_format("/api/kernels/%s", kernel->model.id);
    ask(kernel, sandbox, (struct http_client_request){.method = HTTP_METHOD_GET, .target = target});
}

/* Python takes the sandbox's default context, which is running already. */
static void on_acquired(void *arg, struct sandbox *sandbox, const struct error *cause)
{
    struct sandbox_kernel *kernel = arg;
    struct error err;
    if (!clients_check_acquired(kernel->clients, sandbox, cause, &err)) {
        kernel->created(kernel->arg, NULL, &err);
        kernel_free(kernel);
        return;
    }
    memcpy(kernel->sandbox_id, sandbox->record.id, sizeof kernel->sandbox_id);
    if (strcmp(kernel->model.name, JUPYTER_DEFAULT_KERNEL) == 0) {
        ask(kernel, sandbox,
            (struct http_client_request){.method = HTTP_METHOD_GET,
                                         .target = "/api/kernels/default"});
        return;
    }
    AUTO(buffer_free) struct buffer body = {0};
    emit_object_of(&body, "name", span_of(kernel->model.name));
    ask(kernel, sandbox,
        (struct http_client_request){
            .method = HTTP_METHOD_POST, .target = "/api/kernels", .body = buffer_span(&body)});
}

/* The backend. */

static void list_kernelspecs(void *self, struct list *names)
{
    LIST_ADD(names, JUPYTER_DEFAULT_KERNEL, "javascript", "typescript", "bash");
}

static void list_kernels(void *self, struct list *ids)
{
    const struct clients *clients = self;
    const struct sandbox_kernel *kernel;
    LIST_FOREACH(kernel, &clients->kernels, link)
        if (is_listed(kernel))
            LIST_ADD(ids, kernel->model.id);
}

static bool describe(void *clients, const char *id, struct jupyter_kernel *model)
{
    const struct sandbox_kernel *kernel = find_kernel(clients, id);
    if (kernel != NULL)
        *model = kernel->model;
    return kernel != NULL;
}

static void create(void *self, const char *name, const char *directory, jupyter_created *done,
                   void *arg)
{
    struct clients *clients = self;
    struct sandbox_kernel *kernel = NEW(struct sandbox_kernel);
    *kernel = (struct sandbox_kernel){
        .clients = clients,
        .model.last_activity_unix_ms = system_unix_ms(),
        .created = done,
        .arg = arg,
        .poll_timer = timer_new(clients->settings.base, on_poll_timer, kernel),
    };
    snprintf(kernel->model.name, sizeof kernel->model.name, "%s", name);
    LIST_INSERT_HEAD(&clients->kernels, kernel, link);
    clients_acquire_sandbox(clients, "jupyter", on_acquired, kernel);
}

static void remove_kernel(void *clients, const char *id)
{
    struct sandbox_kernel *kernel = find_kernel(clients, id);
    if (kernel != NULL)
        kill_and_free(kernel);
}

/* The routes that go to a sandbox. */

static bool forward_to_kernel(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    struct clients *clients = api->self;
    struct jupyter_kernel model;
    if (!jupyter_find_kernel(api, request->id, &model, err))
        return false;
    const struct sandbox_kernel *kernel = find_kernel(clients, model.id);
    if (strstr(request->path, "/channels") != NULL || request->method == HTTP_METHOD_POST)
        keep_alive_extend(clients, kernel->sandbox_id);
    jupyter_forward(clients->settings.proxy, clients_find_sandbox(clients, kernel->sandbox_id),
                    request);
    return true;
}

static bool forward_to_sandbox(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    const struct proxy *proxy = ((const struct clients *)api->self)->settings.proxy;
    const struct sandbox_record *record = targets_find(proxy, request->id);
    if (record == NULL)
        return error_set(err, ERROR_NOT_FOUND, "There is no running sandbox %.200s", request->id);
    targets_wake(proxy, record, request, jupyter_forward);
    return true;
}

void jupyter_sandboxes_add_routes(struct http_server *server, struct clients *clients)
{
    static const struct jupyter_backend backend = {.list_kernelspecs = list_kernelspecs,
                                                   .list_kernels = list_kernels,
                                                   .describe = describe,
                                                   .create = create,
                                                   .remove = remove_kernel};
    static const struct http_route routes[] = {
        {HTTP_METHOD_GET, "/api/kernels/{id}", forward_to_kernel},
        {HTTP_METHOD_POST, "/api/kernels/{id}/interrupt", forward_to_kernel},
        {HTTP_METHOD_POST, "/api/kernels/{id}/restart", forward_to_kernel},
        {HTTP_METHOD_GET, "/api/kernels/{id}/channels", forward_to_kernel},
        {HTTP_METHOD_ANY, "/sandboxes/{id}/api", forward_to_sandbox},
        {HTTP_METHOD_ANY, "/sandboxes/{id}/api/*", forward_to_sandbox},
        {0},
    };
    static const struct http_api api = {
        .routes = routes, JUPYTER_API_HOOKS, .streams_bodies = true};
    clients->jupyter = (struct jupyter_api){
        .backend = &backend, .self = clients, .token = clients->settings.control->api_key};
    http_server_add_api(server, &api, &clients->jupyter);
    jupyter_api_add_routes(server, &clients->jupyter);
}

void jupyter_sandboxes_free(struct clients *clients)
{
    for (struct sandbox_kernel *each = LIST_FIRST(&clients->kernels), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        kernel_free(each);
    }
    jupyter_api_free(&clients->jupyter);
}
