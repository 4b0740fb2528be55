#include "server/jupyter/kernels.h"

#include "common/http/reply.h"
#include "common/jupyter/api.h"
#include "server/contexts/readiness.h"
#include "server/contexts/telemetry.h"
#include "server/jupyter/hub.h"
#include "support/memory.h"
#include "support/system.h"

struct jupyter {
    struct jupyter_api api;
    struct registry *registry;
    struct websockets sockets;
};

/* Most clients ask for python3, which here is our Python. On /execute, that name is ipykernel's. */
static const struct {
    const char *language;
    const char *kernel;
} renamings[] = {{"python", JUPYTER_DEFAULT_KERNEL}, {"python3", JUPYTER_STOCK_KERNEL}};

static const char *kernel_name_of(const char *language)
{
    for (size_t i = 0; i < COUNT_OF(renamings); i++)
        if (strcmp(renamings[i].language, language) == 0)
            return renamings[i].kernel;
    return language;
}

static const char *language_of(const char *kernel_name)
{
    for (size_t i = 0; i < COUNT_OF(renamings); i++)
        if (strcmp(renamings[i].kernel, kernel_name) == 0)
            return renamings[i].language;
    return kernel_name;
}

/* The backend of common/jupyter. */

static void list_kernelspecs(void *self, struct list *names)
{
    const struct jupyter *jupyter = self;
    struct installation installation = registry_settings(jupyter->registry)->installation;
    AUTO(list_free) struct list languages = language_names(installation);
    for (size_t i = 0; i < languages.count; i++) {
        AUTO(language_free) struct language language = {0};
        struct error ignored;
        if (language_find(languages.items[i], installation, &language, &ignored))
            LIST_ADD(names, kernel_name_of(languages.items[i]));
    }
}

static void add_id(void *ids, struct context *context)
{
    LIST_ADD(ids, context_id(context));
}

static void list_kernels(void *self, struct list *ids)
{
    const struct jupyter *jupyter = self;
    registry_assign_pending_ids(jupyter->registry);
    registry_for_each(jupyter->registry, add_id, ids);
}

static bool describe(void *self, const char *id, struct jupyter_kernel *kernel)
{
    const struct jupyter *jupyter = self;
    struct context *context;
    struct error ignored;
    if (!registry_find(jupyter->registry, id, &context, &ignored))
        return false;
    struct context_status status = context_status(context);
    const char *state_when_free = strcmp(status.state, "starting") == 0 ? "starting" : "idle";
    *kernel = (struct jupyter_kernel){
        .connection_count = hub_connection_count(context),
        .last_activity_unix_ms = system_unix_ms() - status.idle_ms,
    };
    snprintf(kernel->id, sizeof kernel->id, "%s", context_id(context));
    snprintf(kernel->name, sizeof kernel->name, "%s",
             kernel_name_of(context_language(context)->name));
    snprintf(kernel->state, sizeof kernel->state, "%s", status.is_busy ? "busy" : state_when_free);
    return true;
}

struct creation {
    jupyter_created *done;
    void *arg;
};

static void on_ready(void *arg, struct context *context, const struct error *err)
{
    AUTO(freep) struct creation *creation = arg;
    creation->done(creation->arg, err == NULL ? context_id(context) : NULL, err);
}

/* A client's directory may exist only on its own machine. */
static void create(void *self, const char *name, const char *directory, jupyter_created *done,
                   void *arg)
{
    const struct jupyter *jupyter = self;
    const struct context_settings *settings = registry_settings(jupyter->registry);
    AUTO(freep)
    char *joined = text_format("%s/%s", settings->cwd, directory != NULL ? directory : "");
    AUTO(freep) char *cwd = system_clean_path(joined);
    const struct context_request request = {.language = language_of(name),
                                            .cwd = system_can_enter(cwd) ? cwd : NULL,
                                            .limits = settings->quotas.limits,
                                            .request_id = ""};
    struct context *context;
    struct error err;
    if (!registry_create(jupyter->registry, request, &context, &err)) {
        done(arg, NULL, &err);
        return;
    }
    struct creation *creation = NEW(struct creation);
    *creation = (struct creation){.done = done, .arg = arg};
    readiness_await(context, on_ready, creation);
}

static void remove_kernel(void *self, const char *id)
{
    const struct jupyter *jupyter = self;
    struct context *context;
    struct error ignored;
    if (!registry_find(jupyter->registry, id, &context, &ignored))
        return;
    telemetry_context_event(context, "context_deleted", "", "request");
    registry_delete(jupyter->registry, context, NULL, NULL);
}

/* The routes that act on one kernel. */

static bool find_context(const struct jupyter_api *api, const struct http_request *request,
                         struct context **context, struct error *err)
{
    const struct jupyter *jupyter = api->self;
    return registry_find(jupyter->registry, request->id, context, err);
}

static bool post_interrupt(void *api, struct http_request *request, struct error *err)
{
    struct context *context;
    if (!find_context(api, request, &context, err))
        return false;
    telemetry_context_event(context, "context_interrupted", request->request_id, "");
    context_interrupt(context);
    http_reply_no_content(request);
    return true;
}

struct restart {
    const struct jupyter_api *api;
    struct http_request *request;
};

static void on_restarted(void *arg, struct context *context, const struct error *err)
{
    AUTO(freep) struct restart *restart = arg;
    if (err != NULL)
        jupyter_refuse(restart->request, err);
    else
        jupyter_reply_kernel(restart->api, restart->request, HTTP_STATUS_OK, context_id(context));
}

static bool post_restart(void *api, struct http_request *request, struct error *err)
{
    struct context *context;
    if (!find_context(api, request, &context, err))
        return false;
    telemetry_context_event(context, "context_restarting", request->request_id, "");
    context_restart(context, "request");
    struct restart *restart = NEW(struct restart);
    *restart = (struct restart){.api = api, .request = request};
    readiness_await(context, on_restarted, restart);
    return true;
}

static bool get_channels(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    struct jupyter *jupyter = api->self;
    struct context *context;
    return find_context(api, request, &context, err) &&
           hub_connect(context, request, &jupyter->sockets, err);
}

struct jupyter *jupyter_new(struct http_server *server, struct registry *registry,
                            const char *token)
{
    static const struct jupyter_backend backend = {.list_kernelspecs = list_kernelspecs,
                                                   .list_kernels = list_kernels,
                                                   .describe = describe,
                                                   .create = create,
                                                   .remove = remove_kernel};
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, "/api/kernels/{id}/interrupt", post_interrupt},
        {HTTP_METHOD_POST, "/api/kernels/{id}/restart", post_restart},
        {HTTP_METHOD_GET, "/api/kernels/{id}/channels", get_channels},
        {0},
    };
    static const struct http_api api = {.routes = routes, JUPYTER_API_HOOKS};

    struct jupyter *jupyter = NEW(struct jupyter);
    *jupyter = (struct jupyter){.api = {.backend = &backend, .self = jupyter, .token = token},
                                .registry = registry};
    jupyter_api_add_routes(server, &jupyter->api);
    http_server_add_api(server, &api, &jupyter->api);
    return jupyter;
}

void jupyter_free(struct jupyter *jupyter)
{
    websockets_free(&jupyter->sockets);
    jupyter_api_free(&jupyter->api);
    free(jupyter);
}
