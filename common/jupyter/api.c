#include "common/jupyter/api.h"

#include "common/http/reply.h"
#include "common/jupyter/internal.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "protocol/secret.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/param.h>
#include <time.h>

/* Clients look at this version of Jupyter Server to decide which features they may use. */
#define API_VERSION "2.0.0"

/* Access and errors. */

void jupyter_refuse(struct http_request *request, const struct error *err)
{
    int status = http_status_of_error(err);
    if (err->kind == ERROR_MALFORMED)
        status = HTTP_STATUS_BAD_REQUEST;
    else if (err->kind == ERROR_UNAUTHENTICATED)
        status = HTTP_STATUS_FORBIDDEN;
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_text_member(&json, "message", err->text);
    emit_value_member(&json, "reason", span_of("null"));
    emit_end_object(&json);
    http_reply_buffer(request, status, "application/json", &json);
}

static bool has_token(const struct jupyter_api *api, const struct http_request *request)
{
    if (api->token == NULL)
        return false;
    AUTO(freep) char *in_query = NULL;
    struct error ignored;
    return (request->server_token != NULL && request->has_token) ||
           secret_equals(api->token, http_credentials(request, "token")) ||
           secret_equals(api->token, http_credentials(request, "Bearer")) ||
           (http_parameter(request, "token", &in_query, &ignored) &&
            secret_equals(api->token, in_query));
}

bool jupyter_defer_authorization(const struct http_request *request, const char *token,
                                 struct error *err)
{
    return true;
}

bool jupyter_accepts_origin(void *api, const struct http_request *request)
{
    return http_has_own_origin(request) || has_token(api, request);
}

bool jupyter_check_token(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    if (api->token != NULL && !has_token(api, request))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "The token is missing or wrong. Give it as Authorization: token TOKEN, or "
                         "as ?token=TOKEN");
    return true;
}

bool jupyter_parse_body(const struct http_request *request, json_t **body, struct error *err)
{
    if (!document_parse(span_trim(request->body).size > 0 ? request->body : span_of("{}"), body,
                        err))
        return error_wrap(err, "Request body");
    return true;
}

/* The server as a whole. */

/* Jupyter's Python clients accept only a time with six digits after the point. */
static void emit_time_member(struct buffer *out, const char *name, int64_t unix_ms)
{
    struct tm parts;
    char seconds[sizeof "2000-01-01T00:00:00"];
    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&(time_t){unix_ms / 1000}, &parts));
    AUTO(freep) char *text = text_format("%s.%03d000Z", seconds, (int)(unix_ms % 1000));
    emit_text_member(out, name, text);
}

static bool get_version(void *api, struct http_request *request, struct error *err)
{
    http_reply_json(request, span_of("{\"version\":\"" API_VERSION "\"}"));
    return true;
}

/* VS Code tries these paths without a token, and takes any status but 404 for a password prompt. */
static bool get_missing_page(void *api, struct http_request *request, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "No route for GET %s", request->path);
}

static bool get_status(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    AUTO(list_free) struct list ids = {0};
    api->backend->list_kernels(api->self, &ids);
    int connection_count = 0;
    int64_t last_activity_unix_ms = api->started_unix_ms;
    for (size_t i = 0; i < ids.count; i++) {
        struct jupyter_kernel kernel = {0};
        api->backend->describe(api->self, ids.items[i], &kernel);
        connection_count += kernel.connection_count;
        last_activity_unix_ms = MAX(last_activity_unix_ms, kernel.last_activity_unix_ms);
    }
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_time_member(&json, "started", api->started_unix_ms);
    emit_time_member(&json, "last_activity", last_activity_unix_ms);
    emit_integer_member(&json, "connections", connection_count);
    emit_integer_member(&json, "kernels", (int64_t)ids.count);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Kernelspecs. */

bool jupyter_find_kernelspec(const struct jupyter_api *api, const char *given, char **listed,
                             struct error *err)
{
    *listed = text_normalize(given != NULL ? given : JUPYTER_DEFAULT_KERNEL);
    if (strcmp(*listed, "python") == 0)
        text_replace(listed, JUPYTER_DEFAULT_KERNEL);
    if (strcmp(*listed, JUPYTER_DEFAULT_KERNEL) == 0)
        return true;
    AUTO(list_free) struct list names = {0};
    api->backend->list_kernelspecs(api->self, &names);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], *listed) == 0)
            return true;
    return error_set(err, ERROR_UNSUPPORTED,
                     "No such kernel named %.200s; /api/kernelspecs lists them", given);
}

static void emit_kernelspec(struct buffer *out, const char *name)
{
    bool is_default = strcmp(name, JUPYTER_DEFAULT_KERNEL) == 0;
    AUTO(freep) char *display_name = text_format("%s (cellrun)", is_default ? "Python 3" : name);
    emit_begin_object(out);
    emit_text_member(out, "name", name);
    emit_value_member(out, "resources", span_of("{}"));
    emit_key(out, "spec");
    emit_begin_object(out);
    emit_value_member(out, "argv", span_of("[\"cellrun\"]"));
    emit_text_member(out, "display_name", display_name);
    emit_text_member(out, "language",
                     is_default || strcmp(name, JUPYTER_STOCK_KERNEL) == 0 ? "python" : name);
    emit_value_member(out, "metadata", span_of("{}"));
    emit_end_object(out);
    emit_end_object(out);
}

static bool get_kernelspecs(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    AUTO(list_free) struct list names = {0};
    api->backend->list_kernelspecs(api->self, &names);
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_text_member(&json, "default", JUPYTER_DEFAULT_KERNEL);
    emit_key(&json, "kernelspecs");
    emit_begin_object(&json);
    for (size_t i = 0; i < names.count; i++) {
        AUTO(buffer_free) struct buffer key = {0};
        emit_string(&key, span_of(names.items[i]));
        emit_scanned_key(&json, buffer_span(&key));
        emit_kernelspec(&json, names.items[i]);
    }
    emit_end_object(&json);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool get_kernelspec(void *api, struct http_request *request, struct error *err)
{
    AUTO(freep) char *name = NULL;
    if (!jupyter_find_kernelspec(api, request->id, &name, err)) {
        err->kind = ERROR_NOT_FOUND;
        return false;
    }
    struct buffer json = {0};
    emit_kernelspec(&json, name);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

/* Kernels. */

void jupyter_emit_kernel(struct buffer *out, const struct jupyter_kernel *kernel)
{
    emit_begin_object(out);
    emit_text_member(out, "id", kernel->id);
    emit_text_member(out, "name", kernel->name);
    emit_text_member(out, "execution_state", kernel->state);
    emit_integer_member(out, "connections", kernel->connection_count);
    emit_time_member(out, "last_activity", kernel->last_activity_unix_ms);
    emit_end_object(out);
}

bool jupyter_find_kernel(const struct jupyter_api *api, const char *id,
                         struct jupyter_kernel *kernel, struct error *err)
{
    if (!api->backend->describe(api->self, id, kernel))
        return error_set(err, ERROR_NOT_FOUND, "Kernel does not exist: %.200s", id);
    return true;
}

void jupyter_reply_kernel(const struct jupyter_api *api, struct http_request *request, int status,
                          const char *id)
{
    struct jupyter_kernel kernel;
    struct error err;
    if (!jupyter_find_kernel(api, id, &kernel, &err)) {
        jupyter_refuse(request, &err);
        return;
    }
    if (status == HTTP_STATUS_CREATED)
        http_set_header(request, "Location", "/api/kernels/%s", kernel.id);
    struct buffer json = {0};
    jupyter_emit_kernel(&json, &kernel);
    http_reply_buffer(request, status, "application/json", &json);
}

static bool get_kernels(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    AUTO(list_free) struct list ids = {0};
    api->backend->list_kernels(api->self, &ids);
    struct buffer json = {0};
    emit_begin_array(&json);
    for (size_t i = 0; i < ids.count; i++) {
        struct jupyter_kernel kernel;
        if (!api->backend->describe(api->self, ids.items[i], &kernel))
            continue;
        emit_item(&json);
        jupyter_emit_kernel(&json, &kernel);
    }
    emit_end_array(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool get_kernel(void *api, struct http_request *request, struct error *err)
{
    jupyter_reply_kernel(api, request, HTTP_STATUS_OK, request->id);
    return true;
}

struct creation {
    const struct jupyter_api *api;
    struct http_request *request;
};

static void on_created(void *arg, const char *id, const struct error *err)
{
    AUTO(freep) struct creation *creation = arg;
    const struct jupyter_api *api = creation->api;
    if (err != NULL) {
        jupyter_refuse(creation->request, err);
    } else if (http_client_has_left(creation->request)) {
        api->backend->remove(api->self, id);
        http_reply_client_left(creation->request);
    } else {
        jupyter_reply_kernel(api, creation->request, HTTP_STATUS_CREATED, id);
    }
}

static bool post_kernel(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    json_auto_t *body = NULL;
    const char *given;
    const char *path;
    if (!jupyter_parse_body(request, &body, err) ||
        !document_optional_text(body, "name", &given, err) ||
        !document_optional_text(body, "path", &path, err))
        return false;
    AUTO(freep) char *name = NULL;
    if (!jupyter_find_kernelspec(api, given, &name, err)) {
        err->kind = ERROR_SYSTEM; /* as on Jupyter Server */
        return false;
    }
    struct creation *creation = NEW(struct creation);
    *creation = (struct creation){.api = api, .request = request};
    api->backend->create(api->self, name, path, on_created, creation);
    return true;
}

static bool delete_kernel(void *arg, struct http_request *request, struct error *err)
{
    const struct jupyter_api *api = arg;
    struct jupyter_kernel kernel;
    if (!jupyter_find_kernel(api, request->id, &kernel, err))
        return false;
    api->backend->remove(api->self, kernel.id);
    http_reply_no_content(request);
    return true;
}

void jupyter_api_add_routes(struct http_server *server, struct jupyter_api *api)
{
    static const struct http_route open_routes[] = {
        {HTTP_METHOD_GET, "/api", get_version},
        {HTTP_METHOD_GET, "/", get_missing_page},
        {HTTP_METHOD_GET, "/hub/api", get_missing_page},
        {HTTP_METHOD_GET, "/tree", get_missing_page},
        {0},
    };
    static const struct http_route routes[] = {
        {HTTP_METHOD_GET, "/api/status", get_status},
        {HTTP_METHOD_GET, "/api/kernelspecs", get_kernelspecs},
        {HTTP_METHOD_GET, "/api/kernelspecs/{id}", get_kernelspec},
        {HTTP_METHOD_GET, "/api/kernels", get_kernels},
        {HTTP_METHOD_POST, "/api/kernels", post_kernel},
        {HTTP_METHOD_GET, "/api/kernels/{id}", get_kernel},
        {HTTP_METHOD_DELETE, "/api/kernels/{id}", delete_kernel},
        {0},
    };
    static const struct http_api open_api = {.routes = open_routes,
                                             .refuse = jupyter_refuse,
                                             .authorize = jupyter_defer_authorization,
                                             .accepts_origin = jupyter_accepts_origin};
    static const struct http_api kernels_api = {.routes = routes, JUPYTER_API_HOOKS};
    static const struct http_api sessions_api = {.routes = jupyter_session_routes,
                                                 JUPYTER_API_HOOKS};
    api->started_unix_ms = system_unix_ms();
    api->sessions = memory_check(json_object());
    http_server_add_api(server, &open_api, api);
    http_server_add_api(server, &kernels_api, api);
    http_server_add_api(server, &sessions_api, api);
}

void jupyter_api_free(struct jupyter_api *api)
{
    json_decref(api->sessions);
}
