/*
 * Handles the calls of the Connect service filesystem.Filesystem that perform one operation and
 * reply: Stat, MakeDir, Move, Remove and ListDir. Each operation runs on a worker thread. The
 * service's other calls, which watch directories, are in watch_service.c.
 */
#include "common/http/reply.h"
#include "protocol/emit.h"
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

/* Performs one kind of call on a worker thread, and writes its JSON to operation->reply. */
typedef bool operation_function(struct operation *operation, struct error *err);

/* One call in progress. */
struct operation {
    struct work work;
    struct http_request *request;
    struct identity identity;
    const char *default_home; /* differs from identity.home if the call names another user */
    json_t *message;
    operation_function *perform;
    struct entry_name_cache name_cache;
    struct buffer reply;
};

static void operation_free(struct operation **pointer)
{
    AUTO(freep) struct operation *operation = *pointer;
    if (operation == NULL)
        return;
    identity_free(&operation->identity);
    json_decref(operation->message);
    buffer_free(&operation->reply);
}

static bool run_operation(struct work *work, struct error *err)
{
    struct operation *operation = CONTAINER_OF(work, struct operation, work);
    return operation->perform(operation, err);
}

static void on_operation_done(struct work *work, const struct error *err)
{
    AUTO(operation_free) struct operation *operation = CONTAINER_OF(work, struct operation, work);
    if (err != NULL)
        connect_reply_error(operation->request, err);
    else
        http_reply_buffer(operation->request, HTTP_STATUS_OK, "application/json",
                          &operation->reply);
}

/*
 * Parses the request, and queues `perform` for a worker. The request is answered when that is done.
 */
static bool submit_operation(struct workspace *workspace, struct http_request *request,
                             operation_function *perform, struct error *err)
{
    AUTO(operation_free) struct operation *operation = NEW(struct operation);
    *operation = (struct operation){
        .request = request,
        .default_home = workspace->settings.home,
        .perform = perform,
    };
    if (!identity_from_request(workspace, request, &operation->identity, err))
        return false;
    if (!connect_read_message(request, &operation->message, err))
        return false;
    operation->work = (struct work){
        .run = run_operation,
        .done = on_operation_done,
        .account = operation->identity.worker_account,
    };
    worker_pool_submit(workspace->settings.workers, &operation->work);
    operation = NULL; /* on_operation_done frees it */
    return true;
}

/* Resolves the path in the message's member `name`. The caller frees *path. */
static bool read_path(const struct operation *operation, const char *name, char **path,
                      struct error *err)
{
    const char *given;
    if (!connect_get_text(operation->message, name, &given, err))
        return false;
    return identity_resolve_path(&operation->identity, given, path, err);
}

/*
 * Works like read_path for a path that will be removed, moved away or replaced, but refuses one
 * that would take a home directory with it. The home may be the user's own project, and an unset
 * variable in a client must not destroy that. The caller frees *path, even on failure.
 */
static bool read_path_to_remove(const struct operation *operation, const char *name, char **path,
                                struct error *err)
{
    if (!read_path(operation, name, path, err))
        return false;
    const char *workdir = operation->identity.workdir;
    if (path_leads_to(*path, operation->identity.home) ||
        (workdir != NULL && path_leads_to(*path, workdir)) ||
        path_leads_to(*path, operation->default_home))
        return error_set(err, ERROR_INVALID,
                         "the %s is empty, or is the home directory or one above it: %.1500s", name,
                         *path);
    return true;
}

/* Writes the reply {"entry":...}, which describes the file at `path`. */
static bool emit_entry_reply(struct operation *operation, const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return path_lookup_error(err, "find", path);
    emit_begin_object(&operation->reply);
    emit_key(&operation->reply, "entry");
    entry_emit(&operation->reply, path, &info, &operation->name_cache);
    emit_end_object(&operation->reply);
    return true;
}

static bool perform_stat(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    if (!read_path(operation, "path", &path, err))
        return false;
    return emit_entry_reply(operation, path, err);
}

static bool perform_make_dir(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    if (!read_path(operation, "path", &path, err))
        return false;
    struct stat info;
    if (stat(path, &info) == 0) {
        if (S_ISDIR(info.st_mode))
            return error_set(err, ERROR_CONFLICT, "the directory %s exists", path);
        return error_set(err, ERROR_INVALID, "%s exists, and is not a directory", path);
    }
    if (!path_make_directories(path, operation->identity.account, err))
        return false;
    return emit_entry_reply(operation, path, err);
}

static bool perform_move(struct operation *operation, struct error *err)
{
    AUTO(freep) char *source = NULL;
    if (!read_path_to_remove(operation, "source", &source, err))
        return false;
    AUTO(freep) char *destination = NULL;
    if (!read_path_to_remove(operation, "destination", &destination, err))
        return false;
    if (!tree_move(source, destination, operation->identity.account, err))
        return false;
    return emit_entry_reply(operation, destination, err);
}

static bool perform_remove(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    if (!read_path_to_remove(operation, "path", &path, err))
        return false;
    if (!tree_remove(path, err))
        return false;
    emit_begin_object(&operation->reply);
    emit_end_object(&operation->reply);
    return true;
}

static bool add_to_listing(void *arg, const char *path, const struct stat *info, struct error *err)
{
    struct operation *operation = arg;
    emit_item(&operation->reply);
    entry_emit(&operation->reply, path, info, &operation->name_cache);
    if (operation->reply.size > (size_t)MAX_LISTING_MB * 1024 * 1024)
        return error_set(err, ERROR_INVALID, "the listing is over %d MiB; ask for less depth",
                         MAX_LISTING_MB);
    return true;
}

static bool perform_list_dir(struct operation *operation, struct error *err)
{
    AUTO(freep) char *path = NULL;
    if (!read_path(operation, "path", &path, err))
        return false;
    long depth;
    if (!connect_get_number(operation->message, "depth", UINT32_MAX, &depth, err))
        return false;
    if (!tree_check_directory(path, "list", err))
        return false;

    emit_begin_object(&operation->reply);
    emit_key(&operation->reply, "entries");
    emit_begin_array(&operation->reply);
    if (!tree_walk(path, depth, add_to_listing, operation, err))
        return false;
    emit_end_array(&operation->reply);
    emit_end_object(&operation->reply);
    return true;
}

bool filesystem_service_stat(void *workspace, struct http_request *request, struct error *err)
{
    return submit_operation(workspace, request, perform_stat, err);
}

bool filesystem_service_make_dir(void *workspace, struct http_request *request, struct error *err)
{
    return submit_operation(workspace, request, perform_make_dir, err);
}

bool filesystem_service_move(void *workspace, struct http_request *request, struct error *err)
{
    return submit_operation(workspace, request, perform_move, err);
}

bool filesystem_service_remove(void *workspace, struct http_request *request, struct error *err)
{
    return submit_operation(workspace, request, perform_remove, err);
}

bool filesystem_service_list_dir(void *workspace, struct http_request *request, struct error *err)
{
    return submit_operation(workspace, request, perform_list_dir, err);
}
