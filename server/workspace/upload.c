/*
 * Handles POST /files, which uploads one file as the raw body, or several as a multipart form. A
 * worker thread reads the body twice: a dry run checks all of it, and only then does a second pass
 * write the files. An invalid upload therefore changes nothing.
 */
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
    struct identity identity;
    int max_mb;
    struct evbuffer *body;
    char *form_content_type; /* NULL if the body is one raw file */
    bool is_gzip;
    char *path_parameter; /* overrides the filenames in a form; NULL if the URL has none */
    struct list metadata; /* stored with every file */

    /* The state of a pass over the body. */
    bool is_dry_run;
    size_t content_size; /* the bytes so far in all parts together */
    size_t form_size;    /* the bytes so far in the whole form, after decompression */
    struct multipart parser;
    json_t *seen_paths; /* a set: its keys are the paths that the dry run has found */
    char *path;         /* the current file's; NULL in a part that is not a file */
    struct atomic_file file;
    struct buffer reply; /* a JSON array with an item for each file written */
};

static void upload_free(struct upload **pointer)
{
    AUTO(freep) struct upload *upload = *pointer;
    if (upload == NULL)
        return;
    identity_free(&upload->identity);
    evbuffer_free(upload->body);
    free(upload->form_content_type);
    free(upload->path_parameter);
    list_free(&upload->metadata);
    multipart_free(&upload->parser);
    json_decref(upload->seen_paths);
    free(upload->path);
    buffer_free(&upload->reply);
}

/* Opens the file for a part, or only checks its path in a dry run. Ignores other form fields. */
static bool begin_file(void *arg, const char *field, const char *filename, struct error *err)
{
    struct upload *upload = arg;
    if (strcmp(field, "file") != 0)
        return true;
    const char *given = upload->path_parameter != NULL ? upload->path_parameter : filename;
    if (given == NULL || given[0] == '\0')
        return error_set(err, ERROR_INVALID, "a file needs the parameter path, or a filename");
    if (given[strlen(given) - 1] == '/')
        return error_set(err, ERROR_INVALID, "cannot write %s: it names a directory", given);
    if (!path_resolve(given, upload->identity.home, &upload->path, err))
        return false;
    if (!upload->is_dry_run)
        return atomic_file_open(&upload->file, upload->path, upload->identity.account,
                                identity_is_other_user(&upload->identity), err);

    if (json_object_get(upload->seen_paths, upload->path) != NULL)
        return error_set(err, ERROR_INVALID, "%s comes twice in this upload", upload->path);
    json_object_set_new_nocheck(upload->seen_paths, upload->path, json_null());
    return atomic_file_check_target(upload->path, err);
}

/* Fails if `size` is more than `factor` times the upload limit. */
static bool check_size(const struct upload *upload, size_t size, int factor, struct error *err)
{
    if (size > (size_t)upload->max_mb * MIB * (size_t)factor)
        return error_set(err, ERROR_TOO_LARGE, "the upload is over %d MiB (--max-upload-mb)",
                         upload->max_mb);
    return true;
}

static bool write_to_file(void *arg, struct span bytes, struct error *err)
{
    struct upload *upload = arg;
    upload->content_size += bytes.size;
    if (!check_size(upload, upload->content_size, 1, err))
        return false;
    if (upload->is_dry_run || upload->path == NULL)
        return true;
    return atomic_file_write(&upload->file, bytes, err);
}

/* Commits the current file, and adds it to the reply. */
static bool end_file(void *arg, struct error *err)
{
    struct upload *upload = arg;
    AUTO(freep) char *path = upload->path;
    upload->path = NULL;
    if (path == NULL || upload->is_dry_run)
        return true;
    if (!metadata_write(upload->file.fd, &upload->metadata))
        return path_error(err, "keep metadata with", path);
    if (!atomic_file_commit(&upload->file, err))
        return false;
    atomic_file_close(&upload->file);

    emit_item(&upload->reply);
    emit_begin_object(&upload->reply);
    emit_text_member(&upload->reply, "name", path_basename(path));
    emit_text_member(&upload->reply, "path", path);
    emit_text_member(&upload->reply, "type", "file");
    metadata_emit_member(&upload->reply, path);
    emit_end_object(&upload->reply);
    return true;
}

/*
 * Passes the next bytes of the form to the parser. The whole form is held to twice the upload
 * limit, because a small gzip body could otherwise expand to any amount of text between the files.
 */
static bool parse_form_piece(void *arg, struct span bytes, struct error *err)
{
    struct upload *upload = arg;
    upload->form_size += bytes.size;
    if (!check_size(upload, upload->form_size, 2, err))
        return false;
    return multipart_parse(&upload->parser, bytes, err);
}

static bool read_raw_body(struct upload *upload, struct error *err)
{
    if (!begin_file(upload, "file", NULL, err))
        return false;
    if (!payload_read(upload->body, upload->is_gzip, write_to_file, upload, err))
        return false;
    return end_file(upload, err);
}

static bool read_form_body(struct upload *upload, struct error *err)
{
    static const struct multipart_callbacks callbacks = {
        .on_part_begin = begin_file,
        .on_part_data = write_to_file,
        .on_part_end = end_file,
    };
    multipart_free(&upload->parser); /* left from the dry run */
    if (!multipart_init(&upload->parser, upload->form_content_type, &callbacks, upload, err))
        return false;
    if (!payload_read(upload->body, upload->is_gzip, parse_form_piece, upload, err))
        return false;
    if (!multipart_finish(&upload->parser, err))
        return false;
    if (json_object_size(upload->seen_paths) == 0)
        return error_set(err, ERROR_INVALID, "the form has no part with the name \"file\"");
    return true;
}

/* Makes one pass over the body. */
static bool read_body(struct upload *upload, bool is_dry_run, struct error *err)
{
    upload->is_dry_run = is_dry_run;
    upload->content_size = 0;
    upload->form_size = 0;
    if (upload->form_content_type == NULL)
        return read_raw_body(upload, err);
    return read_form_body(upload, err);
}

static bool check_and_write_files(struct upload *upload, struct error *err)
{
    if (!read_body(upload, true, err))
        return false;
    emit_begin_array(&upload->reply);
    if (!read_body(upload, false, err))
        return false;
    emit_end_array(&upload->reply);
    return true;
}

/* Performs the upload and releases its body. Runs on a worker thread. */
static bool run_upload(struct work *work, struct error *err)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    bool is_written = check_and_write_files(upload, err);
    atomic_file_close(&upload->file);

    /* The body is in many small allocations, which malloc returns to the system only if asked. */
    size_t size = evbuffer_get_length(upload->body);
    evbuffer_drain(upload->body, size);
    if (size > MIB)
        malloc_trim(0);
    return is_written;
}

static void on_upload_done(struct work *work, const struct error *err)
{
    AUTO(upload_free) struct upload *upload = CONTAINER_OF(work, struct upload, work);
    if (err != NULL)
        http_reply_json_error(upload->request, err);
    else
        http_reply_buffer(upload->request, HTTP_STATUS_OK, "application/json", &upload->reply);
}

/* Sets is_gzip and form_content_type from the request's headers, and rejects other formats. */
static bool read_content_headers(struct upload *upload, struct error *err)
{
    const char *type = http_header(upload->request, "Content-Type");
    const char *encoding = http_header(upload->request, "Content-Encoding");
    upload->is_gzip = encoding != NULL && strcasecmp(encoding, "gzip") == 0;
    if (encoding != NULL && !upload->is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_INVALID, "Content-Encoding must be gzip, not %s", encoding);
    if (type != NULL && strcasestr(type, "multipart/form-data") == type)
        upload->form_content_type = text_copy(type);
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
        .file = ATOMIC_FILE_EMPTY,
    };
    if (!identity_from_request(workspace, call->request, &upload->identity, err))
        return false;
    if (!http_parameter(call->request, "path", &upload->path_parameter, err))
        return false;
    if (!read_content_headers(upload, err))
        return false;
    if (!metadata_from_headers(call->request, &upload->metadata, err))
        return false;

    evbuffer_add_buffer(upload->body, evhttp_request_get_input_buffer(call->request));
    upload->work = (struct work){
        .run = run_upload,
        .done = on_upload_done,
        .account = upload->identity.worker_account,
    };
    worker_pool_submit(workspace->settings.workers, &upload->work);
    upload = NULL; /* on_upload_done frees it */
    return true;
}
