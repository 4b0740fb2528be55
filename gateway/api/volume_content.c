#include "gateway/api/volume_content.h"

#include "common/http/reply.h"
#include "gateway/api/body_file.h"
#include "gateway/api/members.h"
#include "gateway/storage/volume_call.h"
#include "protocol/secret.h"
#include "support/memory.h"
#include "support/packet.h"
#include "support/system.h"

#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 10
};

/* One request, from when it is accepted until it is answered. */
struct content_request {
    const struct control *control;
    struct http_request *request;
    struct store *store;
    struct volume volume;
    struct volume_call call;
    char *path;
    char *upload_path;        /* or NULL */
    long long reserved_bytes; /* added to the volume's size while the upload is moved in */
    int socket_fd;            /* on which a file to read arrives; or -1 */
};

static void content_request_free(struct content_request *content)
{
    if (content->reserved_bytes != 0)
        volume_add_size(content->store, content->volume.id, -content->reserved_bytes);
    volume_close(&content->volume);
    if (content->upload_path != NULL)
        unlink(content->upload_path);
    closep(&content->socket_fd);
    free(content->path);
    free(content->upload_path);
    free(content);
}

/* Replying. */

static void reply_with_file(const struct content_request *content)
{
    AUTO(buffer_free) struct buffer packet = {0};
    AUTO(packet_fds_close) struct packet_fds fds = {0};
    struct stat info;
    if (!packet_receive(content->socket_fd, &packet, &fds) || fds.count != 1 ||
        fstat(fds.items[0], &info) < 0) {
        struct error err;
        error_errno(&err, "cannot open %.1000s", content->path);
        http_reply_json_error(content->request, &err);
        return;
    }
    http_set_header(content->request, "X-Content-Type-Options", "nosniff");
    http_reply_file(content->request, HTTP_STATUS_OK, "application/octet-stream", fds.items[0], 0,
                    info.st_size);
    fds.count = 0;
}

static void reply_with_result(const struct content_request *content, const char *output)
{
    char *json;
    long long size_change_bytes = strtoll(output, &json, 10);
    if (size_change_bytes != 0)
        volume_add_size(content->store, content->volume.id, size_change_bytes);
    enum volume_action action = content->call.action;
    bool has_made = action == VOLUME_WRITE || action == VOLUME_MAKE_DIRECTORY;
    if (action == VOLUME_READ)
        reply_with_file(content);
    else if (action == VOLUME_REMOVE)
        http_reply_no_content(content->request);
    else
        http_reply(content->request, has_made ? HTTP_STATUS_CREATED : HTTP_STATUS_OK,
                   "application/json", span_trim(span_of(json)));
}

static void on_call_done(void *arg, const char *output, const struct error *err)
{
    struct content_request *content = arg;
    if (err != NULL)
        http_reply_json_error(content->request, err);
    else
        reply_with_result(content, output);
    content_request_free(content);
}

/* Running the call. */

static bool start_call(struct content_request *content, struct error *err)
{
    int ends[2] = {-1, -1};
    if (content->call.action == VOLUME_READ &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    content->socket_fd = ends[0];
    AUTO(closep) int program_fd = ends[1];

    content->call.root = content->volume.root;
    content->call.path = content->path;
    content->call.upload_path = content->upload_path != NULL ? content->upload_path : "";
    AUTO(list_free) struct list arguments = {0};
    volume_call_to_arguments(&content->call, &arguments);
    const struct storage_job_spec spec = {
        .arguments = &arguments,
        .extra_fd = program_fd >= 0 ? program_fd : 0,
        .done = on_call_done,
        .arg = content,
    };
    const struct host *host = content->control->catalog->planner->host;
    return storage_job_start(content->store, &host->process_trees, spec, NULL, err);
}

/* Checks the room again, because other uploads may have taken it meanwhile. */
static bool reserve_room(struct content_request *content, struct error *err)
{
    long long room_bytes;
    struct stat upload = {0};
    stat(content->upload_path, &upload);
    if (!store_room_bytes(content->store, content->control->max_store_mb, &room_bytes, err))
        return false;
    if (upload.st_size > room_bytes)
        return error_set(err, ERROR_NO_SPACE, STORE_FULL_MESSAGE);
    content->reserved_bytes = upload.st_size;
    volume_add_size(content->store, content->volume.id, upload.st_size);
    return true;
}

static void on_body_received(void *arg, char *path)
{
    struct content_request *content = arg;
    content->upload_path = path;
    struct error err;
    if (path == NULL)
        content_request_free(content);
    else if (!reserve_room(content, &err) || !start_call(content, &err))
        on_call_done(content, "", &err);
}

static bool receive_body(struct content_request *content, struct error *err)
{
    struct error too_large;
    error_set(&too_large, ERROR_NO_SPACE, STORE_FULL_MESSAGE);
    struct body_file_spec spec = {
        .too_large = &too_large, .done = on_body_received, .arg = content};
    return store_room_bytes(content->store, content->control->max_store_mb, &spec.max_bytes, err) &&
           body_file_receive(content->store, content->request, spec, err);
}

/* Reading the request. */

static bool open_volume(struct content_request *content, struct error *err)
{
    if (!lifecycle_existing_store(content->control->lifecycle, &content->store, err) ||
        !volume_open(content->store, content->request->id, &content->volume, err))
        return false;
    if (!secret_equals(content->volume.token, http_credentials(content->request, "Bearer")))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "Authorization must be Bearer, with this volume's token");
    return true;
}

static bool read_force(const struct http_request *request, bool *is_forced, struct error *err)
{
    AUTO(freep) char *text = NULL;
    if (!http_parameter(request, "force", &text, err))
        return false;
    *is_forced = text != NULL && strcasecmp(text, "true") == 0;
    if (text != NULL && !*is_forced && strcasecmp(text, "false") != 0)
        return error_set(err, ERROR_INVALID, "force must be true or false");
    return true;
}

static bool read_query(struct content_request *content, struct error *err)
{
    const struct http_request *request = content->request;
    struct volume_call *call = &content->call;
    AUTO(freep) char *path = NULL;
    if (!http_parameter(request, "path", &path, err))
        return false;
    if (path != NULL && strlen(path) >= PATH_MAX)
        return error_set(err, ERROR_INVALID, "a path must be shorter than %d bytes", PATH_MAX);
    if (path == NULL && call->action != VOLUME_LIST && call->action != VOLUME_STAT)
        return error_set(err, ERROR_INVALID, "path is missing");
    content->path = system_clean_path(path != NULL ? path : "/");
    return http_number_parameter(request, "uid", 0, ID_MAP_SIZE - 1, &call->uid, err) &&
           http_number_parameter(request, "gid", 0, ID_MAP_SIZE - 1, &call->gid, err) &&
           http_number_parameter(request, "mode", 0, ALLPERMS, &call->mode, err) &&
           http_number_parameter(request, "depth", 1, MAX_DEPTH, &call->depth, err) &&
           read_force(request, &call->is_forced, err);
}

static bool read_changes(struct span text, struct volume_call *call, struct error *err)
{
    json_auto_t *body = NULL;
    return members_parse_body(text, &body, err) &&
           members_read_number(body, "uid", 0, ID_MAP_SIZE - 1, &call->uid, err) &&
           members_read_number(body, "gid", 0, ID_MAP_SIZE - 1, &call->gid, err) &&
           members_read_number(body, "mode", 0, ALLPERMS, &call->mode, err);
}

static bool handle(const struct control *control, struct http_request *request,
                   enum volume_action action, struct error *err)
{
    struct content_request *content = NEW(struct content_request);
    *content = (struct content_request){
        .control = control,
        .request = request,
        .call = {.action = action,
                 .uid = VOLUME_NOT_GIVEN,
                 .gid = VOLUME_NOT_GIVEN,
                 .mode = VOLUME_NOT_GIVEN,
                 .depth = 1},
        .socket_fd = -1,
    };
    bool is_accepted =
        open_volume(content, err) && read_query(content, err) &&
        (action != VOLUME_UPDATE || read_changes(request->body, &content->call, err));
    if (is_accepted &&
        (action == VOLUME_WRITE ? receive_body(content, err) : start_call(content, err)))
        return true;
    content_request_free(content);
    return false;
}

static bool handle_file(void *control, struct http_request *request, struct error *err)
{
    return handle(control, request, request->method == HTTP_METHOD_PUT ? VOLUME_WRITE : VOLUME_READ,
                  err);
}

static bool handle_directory(void *control, struct http_request *request, struct error *err)
{
    return handle(control, request,
                  request->method == HTTP_METHOD_POST ? VOLUME_MAKE_DIRECTORY : VOLUME_LIST, err);
}

static bool handle_path(void *control, struct http_request *request, struct error *err)
{
    if (request->method == HTTP_METHOD_PATCH)
        return handle(control, request, VOLUME_UPDATE, err);
    return handle(control, request,
                  request->method == HTTP_METHOD_DELETE ? VOLUME_REMOVE : VOLUME_STAT, err);
}

void volume_content_add_routes(struct http_server *server, struct control *control)
{
    static const struct http_route file_routes[] = {
        {HTTP_METHOD_GET | HTTP_METHOD_PUT, "/volumecontent/{id}/file", handle_file},
        {0},
    };
    static const struct http_route other_routes[] = {
        {HTTP_METHOD_GET | HTTP_METHOD_POST, "/volumecontent/{id}/dir", handle_directory},
        {HTTP_METHOD_GET | HTTP_METHOD_PATCH | HTTP_METHOD_DELETE, "/volumecontent/{id}/path",
         handle_path},
        {0},
    };
    static const struct http_api files = {
        .routes = file_routes, .refuse = http_reply_json_error, .streams_bodies = true};
    static const struct http_api others = {.routes = other_routes, .refuse = http_reply_json_error};
    http_server_add_api(server, &files, control);
    http_server_add_api(server, &others, control);
}
