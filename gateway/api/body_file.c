#include "gateway/api/body_file.h"

#include "common/http/reply.h"
#include "gateway/storage/file_error.h"
#include "support/memory.h"

#include <fcntl.h>

struct upload {
    struct http_request *request;
    struct body_file_spec spec;
    struct error too_large;
    char *path;
    int fd;
    long long size_bytes;
};

static void finish(struct upload *upload, bool is_complete)
{
    closep(&upload->fd);
    if (!is_complete) {
        unlink(upload->path);
        text_replace(&upload->path, NULL);
    }
    upload->spec.done(upload->spec.arg, upload->path);
    free(upload);
}

static bool write_bytes(struct upload *upload, struct evbuffer *bytes, struct error *err)
{
    upload->size_bytes += (long long)evbuffer_get_length(bytes);
    if (upload->size_bytes > upload->spec.max_bytes) {
        *err = upload->too_large;
        return false;
    }
    while (evbuffer_get_length(bytes) > 0)
        if (evbuffer_write(bytes, upload->fd) < 0)
            return file_error(err, "cannot store the upload");
    return true;
}

static void ignore_event(void *arg)
{
}

static void on_body_arrived(void *arg)
{
    struct upload *upload = arg;
    struct http_request *request = upload->request;
    struct evbuffer *bytes = memory_check(evbuffer_new());
    bool is_complete = http_body_take(request, bytes);
    struct error err;
    bool is_written = write_bytes(upload, bytes, &err);
    evbuffer_free(bytes);
    if (!is_written) {
        http_reply_json_error(request, &err);
        finish(upload, false);
    } else if (is_complete) {
        http_on_client_left(request, NULL, NULL);
        http_body_listen(request, ignore_event, NULL);
        finish(upload, true);
    }
}

static void on_client_left(void *arg)
{
    struct upload *upload = arg;
    http_reply_client_left(upload->request);
    finish(upload, false);
}

bool body_file_receive(struct store *store, struct http_request *request,
                       struct body_file_spec spec, struct error *err)
{
    if (request->body_length > spec.max_bytes) {
        *err = *spec.too_large;
        return false;
    }
    AUTO(freep) char *path = store_scratch_path(store);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return file_error(err, "cannot store the upload");
    struct upload *upload = NEW(struct upload);
    *upload = (struct upload){.request = request,
                              .spec = spec,
                              .too_large = *spec.too_large,
                              .path = text_copy(path),
                              .fd = fd};
    http_on_client_left(request, on_client_left, upload);
    http_body_continue(request);
    http_body_listen(request, on_body_arrived, upload);
    return true;
}
