/* POST /files. The body is read twice, first as a trial, so that a bad one changes nothing. */
#include "common/http/reply.h"
#include "common/http/request.h"
#include "protocol/emit.h"
#include "server/workspace/atomic_file.h"
#include "server/workspace/identity.h"
#include "server/workspace/metadata.h"
#include "server/workspace/multipart.h"
#include "server/workspace/paths.h"
#include "server/workspace/payload.h"
#include "support/memory.h"

#include <malloc.h>

enum {
    MIB = 1024 * 1024
};

struct upload {
    struct work work;
    struct evhttp_request *request;
    struct visitor visitor;
    int max_mb;
    struct evbuffer *body;
    char *form_type; /* NULL if the body is one file */
    bool is_gzip;
    char *given_path;
    struct list metadata;

    /* For one reading. */
    bool is_trial;
    size_t file_size; /* of all its files */
    size_t form_size;
    struct multipart form;
    json_t *seen_paths;
    char *path; /* of the current file; NULL in a part that is none */
    struct draft draft;
    struct buffer reply;
};

static void upload_free(struct upload **pointer)
{
    AUTO(freep) struct upload *upload = *pointer;
    if (upload == NULL)
        return;
    visitor_free(&upload->visitor);
    evbuffer_free(upload->body);
    free(upload->form_type);
    free(upload->given_path);
    list_free(&upload->metadata);
    multipart_free(&upload->form);
    json_decref(upload->seen_paths);
    free(upload->path);
    buffer_free(&upload->reply);
}

static bool begin_file(void *arg, const char *field, const char *filename, struct error *err)
{
    struct upload *upload = arg;
    const char *given = upload->given_path != NULL ? upload->given_path : filename;
    if (strcmp(field, "file") != 0)
        return true;
    if (given == NULL || given[0] == '\0')
        return error_set(err, ERROR_INVALID, "a file needs the parameter path, or a filename");
    if (given[strlen(given) - 1] == '/')
        return error_set(err, ERROR_INVALID, "cannot write %s: it names a directory", given);
    if (!path_resolve(given, upload->visitor.home, &upload->path, err))
        return false;
    if (!upload->is_trial)
        return draft_begin(&upload->draft, upload->path, upload->visitor.account,
                           upload->visitor.named.name != NULL, err);

    if (json_object_get(upload->seen_paths, upload->path) != NULL)
        return error_set(err, ERROR_INVALID, "%s comes twice in this upload", upload->path);
    json_object_set_new_nocheck(upload->seen_paths, upload->path, json_null());
    return draft_check_target(upload->path, err);
}

static bool check_size(const struct upload *upload, size_t size, int factor, struct error *err)
{
    return size <= (size_t)upload->max_mb * MIB * (size_t)factor ||
           error_set(err, ERROR_TOO_LARGE, "the upload is over %d MiB (--max-upload-mb)",
                     upload->max_mb);
}

static bool add_to_file(void *arg, struct span bytes, struct error *err)
{
    struct upload *upload = arg;
    upload->file_size += bytes.size;
    return check_size(upload, upload->file_size, 1, err) &&
           (upload->is_trial || upload->path == NULL || draft_add(&upload->draft, bytes, err));
}

static bool end_file(void *arg, struct error *err)
{
    struct upload *upload = arg;
    AUTO(freep) char *path = upload->path;
    upload->path = NULL;
    if (path == NULL || upload->is_trial)
        return true;
    if (!metadata_write(upload->draft.fd, &upload->metadata))
        return path_failure(err, "keep metadata with", path);
    if (!draft_publish(&upload->draft, err))
        return false;
    draft_close(&upload->draft);

    buffer_add_text(&upload->reply, upload->reply.size > 1 ? ",{\"name\":" : "{\"name\":");
    emit_string(&upload->reply, span_of(path_name(path)));
    emit_text_member(&upload->reply, "path", path);
    emit_text_member(&upload->reply, "type", "file");
    metadata_render(&upload->reply, path);
    buffer_add_text(&upload->reply, "}");
    return true;
}

/* What lies between the files counts too, or gzip could hold any amount of it. */
static bool add_to_form(void *arg, struct span bytes, struct error *err)
{
    struct upload *upload = arg;
    upload->form_size += bytes.size;
    return check_size(upload, upload->form_size, 2, err) &&
           multipart_add(&upload->form, bytes, err);
}

static bool read_body(struct upload *upload, bool is_trial, struct error *err)
{
    static const struct multipart_reader reader = {begin_file, add_to_file, end_file};
    upload->is_trial = is_trial;
    upload->file_size = upload->form_size = 0;
    if (upload->form_type == NULL)
        return begin_file(upload, "file", NULL, err) &&
               payload_read(upload->body, upload->is_gzip, add_to_file, upload, err) &&
               end_file(upload, err);

    multipart_free(&upload->form);
    return multipart_start(&upload->form, upload->form_type, &reader, upload, err) &&
           payload_read(upload->body, upload->is_gzip, add_to_form, upload, err) &&
           multipart_finish(&upload->form, err) &&
           (json_object_size(upload->seen_paths) > 0 ||
            error_set(err, ERROR_INVALID, "the form has no part with the name \"file\""));
}

static bool run(struct work *work, struct error *err)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    buffer_add_text(&upload->reply, "[");
    bool is_written = read_body(upload, true, err) && read_body(upload, false, err);
    buffer_add_text(&upload->reply, "]");
    draft_close(&upload->draft);

    /* The body came in small pieces, which malloc would otherwise keep for itself. */
    size_t size = evbuffer_get_length(upload->body);
    evbuffer_drain(upload->body, size);
    if (size > MIB)
        malloc_trim(0);
    return is_written;
}

static void on_done(struct work *work, const struct error *err)
{
    AUTO(upload_free) struct upload *upload = CONTAINER_OF(work, struct upload, work);
    if (err != NULL)
        http_reply_json_error(upload->request, err);
    else
        http_reply_buffer(upload->request, HTTP_STATUS_OK, "application/json", &upload->reply);
}

static bool read_format(struct upload *upload, struct error *err)
{
    const char *type = http_header(upload->request, "Content-Type");
    const char *encoding = http_header(upload->request, "Content-Encoding");
    upload->is_gzip = encoding != NULL && strcasecmp(encoding, "gzip") == 0;
    if (encoding != NULL && !upload->is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_INVALID, "Content-Encoding must be gzip, not %s", encoding);
    if (type != NULL && strcasestr(type, "multipart/form-data") == type)
        upload->form_type = text_copy(type);
    else if (type == NULL || strcasestr(type, "application/octet-stream") != type)
        return error_set(err, ERROR_INVALID,
                         "Content-Type must be multipart/form-data or application/octet-stream");
    return true;
}

bool upload_files(void *arg, const struct http_call *call, struct error *err)
{
    struct workspace *workspace = arg;
    AUTO(upload_free) struct upload *upload = NEW(struct upload);
    *upload = (struct upload){
        .request = call->request,
        .max_mb = workspace->settings.max_upload_mb,
        .body = memory_check(evbuffer_new()),
        .seen_paths = memory_check(json_object()),
        .draft = DRAFT_EMPTY,
    };
    if (!visitor_identify(workspace, call->request, &upload->visitor, err) ||
        !http_parameter(call->request, "path", &upload->given_path, err) ||
        !read_format(upload, err) || !metadata_read(call->request, &upload->metadata, err))
        return false;

    evbuffer_add_buffer(upload->body, evhttp_request_get_input_buffer(call->request));
    upload->work = (struct work){.run = run, .done = on_done, .account = upload->visitor.rights};
    worker_pool_submit(workspace->settings.workers, &upload->work);
    upload = NULL;
    return true;
}
