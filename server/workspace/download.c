/* GET /files. A small file is read on a thread; a large one goes from the disk to the socket. */
#include "common/http/reply.h"
#include "common/http/request.h"
#include "server/workspace/identity.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CONTENT_TYPE "application/octet-stream"

enum {
    SMALL_SIZE = 64 * 1024,
    MAX_UNSIZED_SIZE = 64 * 1024 * 1024, /* the files in /proc say that they are empty */
    TURN_SIZE = 2 * 1024 * 1024,         /* the most that is sent in one turn of the loop */
    MAX_TURNS = 4096, /* each takes memory from the start, so a huge file's are longer */
};

struct download {
    struct work work;
    struct evhttp_request *request;
    struct visitor visitor;
    char *path;
    int fd; /* -1 once the content is in memory */
    off_t size;
    struct buffer content;
};

static void download_free(struct download **pointer)
{
    AUTO(freep) struct download *download = *pointer;
    if (download == NULL)
        return;
    visitor_free(&download->visitor);
    free(download->path);
    closep(&download->fd);
    buffer_free(&download->content);
}

static bool run(struct work *work, struct error *err)
{
    struct download *download = CONTAINER_OF(work, struct download, work);
    struct stat info;
    if (stat(download->path, &info) == 0 && !S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "cannot read %s: it is %s", download->path,
                         S_ISDIR(info.st_mode) ? "a directory" : "not a regular file");
    download->fd = open(download->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (download->fd < 0 || fstat(download->fd, &info) < 0)
        return path_lookup_failure(err, "read", download->path);

    download->size = info.st_size;
    if (info.st_size > SMALL_SIZE)
        return true;
    if (!system_read(download->fd, MAX_UNSIZED_SIZE, &download->content))
        return path_failure(err, "read", download->path);
    download->size = (off_t)download->content.size;
    closep(&download->fd);
    return true;
}

/* Narrows [*start, *end) to one range of bytes. Any other Range header may be ignored. */
static bool read_range(const char *header, off_t *start, off_t *end)
{
    static const char unit[] = "bytes=";
    if (header == NULL || strncasecmp(header, unit, strlen(unit)) != 0)
        return false;
    char *at = (char *)header + strlen(unit);
    off_t first = isdigit((unsigned char)*at) ? strtoll(at, &at, 10) : -1;
    if (*at++ != '-')
        return false;
    off_t last = isdigit((unsigned char)*at) ? strtoll(at, &at, 10) : -1;
    if (*at != '\0' || (first < 0 && last < 0) || (last >= 0 && last < first))
        return false;
    *start = first >= 0 ? first : MAX(*end - last, 0);
    *end = first >= 0 && last >= 0 && last < *end ? last + 1 : *end;
    return true;
}

static void add_content(struct download *download, off_t start, off_t end)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(download->request);
    if (download->fd < 0) {
        evbuffer_add(body, buffer_span(&download->content).data + start, (size_t)(end - start));
        return;
    }
    evbuffer_set_flags(body, EVBUFFER_FLAG_DRAINS_TO_FD); /* or it would be mapped */
    struct evbuffer_file_segment *file = memory_check(evbuffer_file_segment_new(
        take_fd(&download->fd), 0, download->size, EVBUF_FS_CLOSE_ON_FREE));
    off_t turn_size = MAX((end - start) / MAX_TURNS, TURN_SIZE);
    for (off_t at = start, size; at < end; at += size) {
        size = MIN(end - at, turn_size);
        evbuffer_add_file_segment(body, file, at, size);
    }
    evbuffer_file_segment_free(file);
}

static void send_file(struct download *download)
{
    struct evhttp_request *request = download->request;
    off_t start = 0;
    off_t end = download->size;
    bool is_part = read_range(http_header(request, "Range"), &start, &end);
    if (is_part && start >= end) {
        http_set_header(request, "Content-Range", "bytes */%ld", download->size);
        http_reply_text(request, HTTP_STATUS_RANGE_NOT_SATISFIABLE, "");
        return;
    }
    if (is_part)
        http_set_header(request, "Content-Range", "bytes %ld-%ld/%ld", start, end - 1,
                        download->size);

    AUTO(freep) char *name = memory_check(evhttp_uriencode(path_name(download->path), -1, 0));
    http_set_header(request, "Content-Disposition", "inline; filename*=UTF-8''%s", name);
    http_set_header(request, "Accept-Ranges", "bytes");
    http_set_header(request, "Content-Length", "%ld", end - start);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        add_content(download, start, end);
    http_reply(request, is_part ? HTTP_STATUS_PARTIAL_CONTENT : HTTP_STATUS_OK, CONTENT_TYPE,
               span_of(""));
}

static void on_done(struct work *work, const struct error *err)
{
    AUTO(download_free) struct download *download = CONTAINER_OF(work, struct download, work);
    if (err != NULL)
        http_reply_json_error(download->request, err);
    else
        send_file(download);
}

bool download_file(void *arg, const struct http_call *call, struct error *err)
{
    struct workspace *workspace = arg;
    AUTO(download_free) struct download *download = NEW(struct download);
    *download = (struct download){.request = call->request, .fd = -1};
    AUTO(freep) char *given = NULL;
    if (!visitor_identify(workspace, call->request, &download->visitor, err) ||
        !http_parameter(call->request, "path", &given, err) ||
        !path_resolve(given != NULL ? given : "", download->visitor.home, &download->path, err))
        return false;

    download->work =
        (struct work){.run = run, .done = on_done, .account = download->visitor.rights};
    worker_pool_submit(workspace->settings.workers, &download->work);
    download = NULL;
    return true;
}
