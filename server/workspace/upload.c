/*
 * Handles POST /files. The body is handed to a worker thread in batches, one batch at a time, and
 * upload_writer.c writes it to disk. While a batch is being written, the HTTP server reads only a
 * little further, so a slow disk slows the client down, and memory stays flat.
 */
#include "common/http/reply.h"
#include "server/workspace/metadata.h"
#include "server/workspace/upload_writer.h"
#include "support/memory.h"

struct upload {
    struct worker_pool *workers;
    struct http_request *request;
    struct upload_options options;
    bool is_working;      /* a worker has the fields below */
    bool has_client_left; /* if it had sent the whole body, the upload still completes */

    struct work work;
    struct evbuffer *batch;
    enum {
        BATCH_MIDDLE,
        BATCH_LAST,
        BATCH_CUT_OFF, /* the rest of the body will never come */
    } batch_kind;
    struct upload_writer *writer; /* NULL before the first batch, and after the last */
    struct buffer reply;
};

static void upload_free(struct upload *upload)
{
    identity_free(&upload->options.identity);
    free(upload->options.form_content_type);
    free(upload->options.path);
    list_free(&upload->options.metadata);
    evbuffer_free(upload->batch);
    buffer_free(&upload->reply);
    free(upload);
}

/* On a worker thread. */

static bool write_batch(struct upload *upload, struct error *err)
{
    if (upload->batch_kind == BATCH_CUT_OFF)
        return error_set(err, ERROR_INVALID, "the upload was cut off");
    if (upload->writer == NULL && !upload_writer_start(&upload->options, &upload->writer, err))
        return false;

    struct evbuffer_iovec piece;
    while (evbuffer_get_length(upload->batch) > 0) {
        evbuffer_peek(upload->batch, -1, NULL, &piece, 1);
        if (!upload_writer_add(upload->writer, (struct span){piece.iov_base, piece.iov_len}, err))
            return false;
        evbuffer_drain(upload->batch, piece.iov_len);
    }
    if (upload->batch_kind == BATCH_LAST)
        return upload_writer_commit(upload->writer, &upload->reply, err);
    return true;
}

/* The writer is freed here too, since discarding a large file can block. */
static bool run_batch(struct work *work, struct error *err)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    bool is_written = write_batch(upload, err);
    if (!is_written || upload->batch_kind == BATCH_LAST) {
        upload_writer_free(upload->writer);
        upload->writer = NULL;
    }
    return is_written;
}

/* On the event loop. */

static void on_batch_written(struct work *work, const struct error *err);

/* Starts the next batch, if the last one is done and there is something to do. */
static void submit_batch(void *arg)
{
    struct upload *upload = arg;
    if (upload->is_working)
        return;
    if (http_body_take(upload->request, upload->batch))
        upload->batch_kind = BATCH_LAST;
    else if (upload->has_client_left)
        upload->batch_kind = BATCH_CUT_OFF;
    else if (evbuffer_get_length(upload->batch) == 0 && upload->writer != NULL)
        return;

    upload->is_working = true;
    upload->work = (struct work){
        .run = run_batch,
        .done = on_batch_written,
        .account = upload->options.identity.worker_account,
    };
    worker_pool_submit(upload->workers, &upload->work);
}

static void on_batch_written(struct work *work, const struct error *err)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    upload->is_working = false;
    if (err != NULL) {
        http_reply_json_error(upload->request, err);
        upload_free(upload);
    } else if (upload->batch_kind == BATCH_LAST) {
        http_reply_buffer(upload->request, HTTP_STATUS_OK, "application/json", &upload->reply);
        upload_free(upload);
    } else {
        http_body_continue(upload->request);
        submit_batch(upload);
    }
}

static void on_client_left(void *arg)
{
    struct upload *upload = arg;
    upload->has_client_left = true;
    submit_batch(upload);
}

static bool read_content_headers(const struct http_request *request, struct upload_options *options,
                                 struct error *err)
{
    const char *type = http_header(request, "Content-Type");
    const char *encoding = http_header(request, "Content-Encoding");
    options->is_gzip = encoding != NULL && strcasecmp(encoding, "gzip") == 0;
    if (encoding != NULL && !options->is_gzip && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_INVALID, "Content-Encoding must be gzip, not %s", encoding);
    if (type != NULL && strcasestr(type, "multipart/form-data") == type)
        options->form_content_type = text_copy(type);
    else if (type == NULL || strcasestr(type, "application/octet-stream") != type)
        return error_set(err, ERROR_INVALID,
                         "Content-Type must be multipart/form-data or application/octet-stream");
    return true;
}

static bool read_options(const struct workspace *workspace, struct http_request *request,
                         struct upload_options *options, struct error *err)
{
    options->body_length = request->body_length;
    options->max_mb = workspace->settings.max_upload_mb;
    options->oom_monitor = workspace->settings.oom_monitor;
    if (!identity_from_request(workspace, request, &options->identity, err))
        return false;
    if (!http_parameter(request, "path", &options->path, err))
        return false;
    if (!read_content_headers(request, options, err))
        return false;
    return metadata_from_headers(request, &options->metadata, err);
}

bool upload_files(void *arg, struct http_request *request, struct error *err)
{
    struct workspace *workspace = arg;
    struct upload *upload = NEW(struct upload);
    upload->workers = workspace->settings.workers;
    upload->request = request;
    upload->batch = memory_check(evbuffer_new());
    if (!read_options(workspace, request, &upload->options, err)) {
        upload_free(upload);
        return false;
    }

    /* The first batch may be empty. It checks the target before "100 Continue" is sent. */
    http_on_client_left(request, on_client_left, upload);
    http_body_listen(request, submit_batch, upload);
    submit_batch(upload);
    return true;
}
