#include "server/workspace/internal.h"

#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/document.h"
#include "protocol/e2b/names.h"
#include "protocol/e2b/signed_url.h"
#include "server/workspace/command.h"
#include "server/workspace/connect.h"
#include "support/memory.h"

struct workspace *workspace_new(struct workspace_settings settings)
{
    struct workspace *workspace = NEW(struct workspace);
    workspace->settings = settings;
    workspace->process_trees = PROCESS_TREES_EMPTY;

    AUTO(freep) char *uid = text_format("%u", geteuid());
    struct error unknown;
    if (!account_find(uid, &workspace->own_account, &unknown))
        workspace->own_account = (struct account){.uid = geteuid(), .gid = getegid()};
    return workspace;
}

static bool get_health(void *workspace, const struct http_call *call, struct error *err)
{
    evhttp_send_reply(call->request, HTTP_STATUS_NO_CONTENT, NULL, NULL);
    return true;
}

static bool get_variables(void *arg, const struct http_call *call, struct error *err)
{
    const struct workspace *workspace = arg;
    AUTO(freep)
    char *json = memory_check(json_dumps(workspace->settings.sandbox_variables, JSON_COMPACT));
    http_reply_json(call->request, span_of(json));
    return true;
}

static bool post_variables(void *arg, const struct http_call *call, struct error *err)
{
    const struct workspace *workspace = arg;
    json_auto_t *variables = NULL;
    if (!document_parse(call->body, &variables, err) || !document_check_variables(variables, err))
        return error_wrap(err, "the variables");
    json_object_update(workspace->settings.sandbox_variables, variables);
    return get_variables(arg, call, err);
}

static bool get_metrics(void *arg, const struct http_call *call, struct error *err)
{
    struct workspace *workspace = arg;
    struct buffer json = {0};
    vitals_render(&json, workspace->settings.home, &workspace->ticks);
    http_reply_buffer(call->request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* The interpreter has a /health and a /metrics too, and may share our port. */
static bool names_workspace_port(struct evhttp_request *request)
{
    const char *port = http_header(request, E2B_SANDBOX_PORT_HEADER);
    return port != NULL && strcmp(port, E2B_WORKSPACE_PORT) == 0;
}

static bool check_signed_url(struct evhttp_request *request, const char *token, struct error *err)
{
    const struct signed_url url = {
        .query = http_query(request),
        .is_write = evhttp_request_get_command(request) == EVHTTP_REQ_POST,
    };
    return signed_url_check(url, token, err);
}

void workspace_add_routes(struct workspace *workspace, struct http_server *server)
{
    static const struct http_route plain[] = {
        {EVHTTP_REQ_GET, "/health", get_health},
        {EVHTTP_REQ_GET, "/metrics", get_metrics},
        {EVHTTP_REQ_GET, "/envs", get_variables},
        {EVHTTP_REQ_POST, "/envs", post_variables},
        {0},
    };
    static const struct http_route files[] = {
        {EVHTTP_REQ_GET, "/files", download_file},
        {EVHTTP_REQ_POST, "/files", upload_files},
        {0},
    };
    static const struct http_route procedures[] = {
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/Stat", filesystem_stat},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/MakeDir", filesystem_make_dir},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/Move", filesystem_move},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/Remove", filesystem_remove},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/ListDir", filesystem_list_dir},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/WatchDir", watchers_stream},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/CreateWatcher", watchers_create},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/GetWatcherEvents", watchers_get_events},
        {EVHTTP_REQ_POST, "/filesystem.Filesystem/RemoveWatcher", watchers_remove},
        {EVHTTP_REQ_POST, "/process.Process/Start", commands_start},
        {EVHTTP_REQ_POST, "/process.Process/Connect", commands_connect},
        {EVHTTP_REQ_POST, "/process.Process/List", commands_list},
        {EVHTTP_REQ_POST, "/process.Process/SendInput", commands_send_input},
        {EVHTTP_REQ_POST, "/process.Process/CloseStdin", commands_close_stdin},
        {EVHTTP_REQ_POST, "/process.Process/SendSignal", commands_send_signal},
        {EVHTTP_REQ_POST, "/process.Process/Update", commands_update},
        {EVHTTP_REQ_POST, "/process.Process/StreamInput", commands_stream_input},
        {0},
    };
    static const struct http_api apis[] = {
        {.routes = plain, .refuse = http_reply_json_error, .claims = names_workspace_port},
        {.routes = files,
         .refuse = http_reply_json_error,
         .authorize = check_signed_url,
         .takes_uploads = true},
        {.routes = procedures, .refuse = connect_refuse},
    };
    for (size_t i = 0; i < COUNT_OF(apis); i++)
        http_server_add_api(server, &apis[i], workspace);
}

void workspace_close(struct workspace *workspace)
{
    struct error why;
    error_set(&why, ERROR_UNAVAILABLE, "the server is shutting down");
    workspace->is_closed = true;
    watchers_close(workspace, &why);
    tasks_close(workspace, &why);
    process_trees_close(&workspace->process_trees);
}

void workspace_free(struct workspace *workspace)
{
    worker_pool_drain(workspace->settings.workers);
    account_free(&workspace->own_account);
    free(workspace);
}
