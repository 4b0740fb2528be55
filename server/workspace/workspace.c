#include "server/workspace/internal.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/e2b/names.h"
#include "protocol/e2b/signed_url.h"
#include "server/workspace/command.h"
#include "server/workspace/connect.h"
#include "server/workspace/inotify_instance.h"
#include "server/workspace/watcher.h"
#include "support/memory.h"

struct workspace *workspace_new(struct workspace_settings settings)
{
    struct workspace *workspace = NEW(struct workspace);
    workspace->settings = settings;
    process_trees_init(&workspace->process_trees, settings.base, settings.reaper);
    workspace->inotify = inotify_instance_new(settings.base, watcher_wake_all, workspace);

    /* In a container, our uid may have no entry in the user database. */
    AUTO(freep) char *uid = text_format("%u", geteuid());
    struct error ignored;
    if (!account_find(uid, &workspace->own_account, &ignored))
        workspace->own_account = (struct account){.uid = geteuid(), .gid = getegid()};
    return workspace;
}

static bool get_health(void *workspace, struct http_request *request, struct error *err)
{
    http_reply_no_content(request);
    return true;
}

/* Handles GET /envs. */
static bool get_variables(void *arg, struct http_request *request, struct error *err)
{
    const struct workspace *workspace = arg;
    AUTO(freep)
    char *json = memory_check(json_dumps(workspace->settings.sandbox_variables, JSON_COMPACT));
    http_reply_json(request, span_of(json));
    return true;
}

/* Returns a new object with the members of `given` that `present` lacks, or has another value for.
 */
static json_t *find_changes(const json_t *present, json_t *given)
{
    json_t *changes = memory_check(json_object());
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value)
        if (!json_equal(value, json_object_get(present, name)))
            json_object_set(changes, name, value);
    return changes;
}

/* Handles POST /envs: merges the body into the sandbox's variables, and replies with them all. */
static bool post_variables(void *arg, struct http_request *request, struct error *err)
{
    const struct workspace *workspace = arg;
    json_auto_t *variables = NULL;
    if (!document_parse(request->body, &variables, err) ||
        !document_check_variables(variables, err))
        return error_wrap(err, "the variables");
    AUTO(freep) char *contexts = NULL;
    if (!http_parameter(request, "contexts", &contexts, err))
        return false;
    if (contexts != NULL && strcmp(contexts, "all") != 0)
        return error_set(err, ERROR_INVALID, "contexts must be \"all\", or be left out");

    const struct workspace_settings *settings = &workspace->settings;
    json_auto_t *changed = find_changes(settings->sandbox_variables, variables);
    json_object_update(settings->sandbox_variables, changed);
    if (contexts != NULL && json_object_size(changed) > 0)
        settings->variables_listener.changed(settings->variables_listener.arg, changed);
    return get_variables(arg, request, err);
}

static bool get_metrics(void *arg, struct http_request *request, struct error *err)
{
    struct workspace *workspace = arg;
    struct buffer json = {0};
    system_metrics_emit(&json, workspace->settings.home, &workspace->cpu_ticks);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/*
 * Returns true if the request's E2B port header names the workspace's port. The code interpreter's
 * API also has /health and /metrics, and may listen on the same port, so this header decides.
 */
static bool is_for_workspace_port(const struct http_request *request)
{
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    return port != NULL && strcmp(port, E2B_WORKSPACE_PORT) == 0;
}

/* Authorizes a /files request that lacks the access token by the signature in its URL. */
static bool check_signed_url(const struct http_request *request, const char *token,
                             struct error *err)
{
    const struct signed_url url = {
        .query = request->query,
        .is_write = request->method == HTTP_METHOD_POST,
    };
    return signed_url_check(url, token, err);
}

void workspace_add_routes(struct workspace *workspace, struct http_server *server)
{
    static const struct http_route rest_routes[] = {
        {HTTP_METHOD_GET, "/health", get_health},
        {HTTP_METHOD_GET, "/metrics", get_metrics},
        {HTTP_METHOD_GET, "/envs", get_variables},
        {HTTP_METHOD_POST, "/envs", post_variables},
        {0},
    };
    static const struct http_route file_routes[] = {
        {HTTP_METHOD_GET, "/files", download_file},
        {HTTP_METHOD_POST, "/files", upload_files},
        {0},
    };
    static const struct http_route rpc_routes[] = {
        {HTTP_METHOD_POST, "/filesystem.Filesystem/Stat", filesystem_service_stat},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/MakeDir", filesystem_service_make_dir},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/Move", filesystem_service_move},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/Remove", filesystem_service_remove},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/ListDir", filesystem_service_list_dir},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/WatchDir", watch_service_watch_dir},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/CreateWatcher", watch_service_create},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/GetWatcherEvents", watch_service_get_events},
        {HTTP_METHOD_POST, "/filesystem.Filesystem/RemoveWatcher", watch_service_remove},
        {HTTP_METHOD_POST, "/process.Process/Start", process_service_start},
        {HTTP_METHOD_POST, "/process.Process/Connect", process_service_connect},
        {HTTP_METHOD_POST, "/process.Process/List", process_service_list},
        {HTTP_METHOD_POST, "/process.Process/SendInput", process_service_send_input},
        {HTTP_METHOD_POST, "/process.Process/CloseStdin", process_service_close_stdin},
        {HTTP_METHOD_POST, "/process.Process/SendSignal", process_service_send_signal},
        {HTTP_METHOD_POST, "/process.Process/Update", process_service_update},
        {0},
    };
    static const struct http_route streamed_rpc_routes[] = {
        {HTTP_METHOD_POST, "/process.Process/StreamInput", process_service_stream_input},
        {0},
    };
    static const struct http_api apis[] = {
        {.routes = rest_routes, .refuse = http_reply_json_error, .claims = is_for_workspace_port},
        {.routes = file_routes,
         .refuse = http_reply_json_error,
         .authorize = check_signed_url,
         .streams_bodies = true},
        {.routes = rpc_routes, .refuse = connect_refuse, .check_head = connect_check_head},
        {.routes = streamed_rpc_routes,
         .refuse = connect_refuse,
         .check_head = connect_check_head,
         .streams_bodies = true},
    };
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        http_server_add_api(server, &apis[i], workspace);
}

void workspace_close(struct workspace *workspace)
{
    struct error reason;
    error_set(&reason, ERROR_UNAVAILABLE, "the server is shutting down");
    workspace->is_closed = true;
    watcher_remove_all(workspace, &reason);
    command_close_all(workspace, &reason);
}

void workspace_free(struct workspace *workspace)
{
    worker_pool_drain(workspace->settings.workers);
    process_trees_free(&workspace->process_trees);
    inotify_instance_free(workspace->inotify);
    account_free(&workspace->own_account);
    free(workspace);
}
