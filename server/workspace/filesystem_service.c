/* The calls of filesystem.Filesystem that do one thing and answer. */
#include "common/http/reply.h"
#include "server/workspace/connect.h"
#include "server/workspace/entry.h"
#include "server/workspace/identity.h"
#include "server/workspace/paths.h"
#include "server/workspace/tree.h"
#include "support/memory.h"

enum {
    MAX_LISTING_MB = 256
};

struct operation;
typedef bool operation_body(struct operation *operation, struct error *err);

struct operation {
    struct work work;
    struct evhttp_request *request;
    struct visitor visitor;
    json_t *message;
    operation_body *body;
    struct entry_names names;
    struct buffer reply;
};

static void operation_free(struct operation **pointer)
{
    AUTO(freep) struct operation *operation = *pointer;
    if (operation == NULL)
        return;
    visitor_free(&operation->visitor);
    json_decref(operation->message);
    buffer_free(&operation->reply);
}

static bool run(struct work *work, struct error *err)
{
    struct operation *operation = CONTAINER_OF(work, struct operation, work);
    return operation->body(operation, err);
}

static void on_done(struct work *work, const struct error *err)
{
    AUTO(operation_free) struct operation *operation = CONTAINER_OF(work, struct operation, work);
    if (err != NULL)
        connect_refuse(operation->request, err);
    else
        http_reply_buffer(operation->request, HTTP_STATUS_OK, "application/json",
                          &operation->reply);
}

static bool submit(struct workspace *workspace, const struct http_call *call, operation_body *body,
                   struct error *err)
{
    AUTO(operation_free) struct operation *operation = NEW(struct operation);
    *operation = (struct operation){.request = call->request, .body = body};
    if (!visitor_identify(workspace, call->request, &operation->visitor, err) ||
        !connect_read(call->request, call->body, &operation->message, err))
        return false;
    operation->work =
        (struct work){.run = run, .done = on_done, .account = operation->visitor.rights};
    worker_pool_submit(workspace->settings.workers, &operation->work);
    operation = NULL;
    return true;
}

static bool take_path(const struct operation *operation, const char *member, char **path,
                      struct error *err)
{
    const char *given;
    return connect_text(operation->message, member, &given, err) &&
           path_resolve(given, operation->visitor.home, path, err);
}

/* Here the home may be somebody's project, which an unset variable should not cost them. */
static bool take_path_to_lose(const struct operation *operation, const char *member, char **path,
                              struct error *err)
{
    if (!take_path(operation, member, path, err))
        return false;
    bool is_empty = json_string_length(json_object_get(operation->message, member)) == 0;
    return (!is_empty && strcmp(*path, "/") != 0) ||
           error_set(err, ERROR_INVALID, "the %s is empty, or is /", member);
}

static bool answer_with_entry(struct operation *operation, const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return path_lookup_failure(err, "find", path);
    buffer_add_text(&operation->reply, "{\"entry\":");
    entry_render(&operation->reply, path, &info, &operation->names);
    buffer_add_text(&operation->reply, "}");
    return true;
}

static bool do_stat(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    return take_path(operation, "path", &path, err) && answer_with_entry(operation, path, err);
}

static bool do_make_dir(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    struct stat info;
    if (!take_path(operation, "path", &path, err))
        return false;
    if (stat(path, &info) == 0)
        return S_ISDIR(info.st_mode)
                   ? error_set(err, ERROR_CONFLICT, "the directory %s exists", path)
                   : error_set(err, ERROR_INVALID, "%s exists, and is not a directory", path);
    return path_make_directories(path, operation->visitor.account, err) &&
           answer_with_entry(operation, path, err);
}

static bool do_move(struct operation *operation, struct error *err)
{
    AUTO(freep) char *source = NULL;
    AUTO(freep) char *destination = NULL;
    return take_path_to_lose(operation, "source", &source, err) &&
           take_path(operation, "destination", &destination, err) &&
           tree_move(source, destination, operation->visitor.account, err) &&
           answer_with_entry(operation, destination, err);
}

static bool do_remove(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    buffer_add_text(&operation->reply, "{}");
    return take_path_to_lose(operation, "path", &path, err) && tree_remove(path, err);
}

static bool list_one(void *arg, const char *path, const struct stat *info, struct error *err)
{
    struct operation *operation = arg;
    struct buffer *reply = &operation->reply;
    if (reply->data[reply->size - 1] != '[')
        buffer_add_text(reply, ",");
    entry_render(reply, path, info, &operation->names);
    return reply->size <= (size_t)MAX_LISTING_MB * 1024 * 1024 ||
           error_set(err, ERROR_INVALID, "the listing is over %d MiB; ask for less depth",
                     MAX_LISTING_MB);
}

static bool do_list_dir(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    long depth;
    buffer_add_text(&operation->reply, "{\"entries\":[");
    if (!take_path(operation, "path", &path, err) ||
        !connect_number(operation->message, "depth", UINT32_MAX, &depth, err) ||
        !tree_check_directory(path, "list", err) ||
        !tree_walk(path, depth, list_one, operation, err))
        return false;
    buffer_add_text(&operation->reply, "]}");
    return true;
}

bool filesystem_stat(void *workspace, const struct http_call *call, struct error *err)
{
    return submit(workspace, call, do_stat, err);
}

bool filesystem_make_dir(void *workspace, const struct http_call *call, struct error *err)
{
    return submit(workspace, call, do_make_dir, err);
}

bool filesystem_move(void *workspace, const struct http_call *call, struct error *err)
{
    return submit(workspace, call, do_move, err);
}

bool filesystem_remove(void *workspace, const struct http_call *call, struct error *err)
{
    return submit(workspace, call, do_remove, err);
}

bool filesystem_list_dir(void *workspace, const struct http_call *call, struct error *err)
{
    return submit(workspace, call, do_list_dir, err);
}
