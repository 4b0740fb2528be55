/*
 * Handles GET and HEAD /files, which download a file. A worker thread opens the file, and reads it
 * into memory if it is small. A large file goes straight from the disk to the socket (sendfile).
 */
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
    /* A file whose stat size is no more than this is read into memory. */
    MAX_SMALL_FILE_SIZE = 64 * 1024,

    /* The limit on that read. Files in /proc can be large although stat reports a size of 0. */
    MAX_IN_MEMORY_SIZE = 64 * 1024 * 1024,

    /* A large file is queued in segments, and one iteration of the loop sends at most one. */
    SEGMENT_SIZE = 2 * 1024 * 1024,

    /* Every segment takes memory from the start, so a huge file gets larger segments. */
    MAX_SEGMENTS = 4096,
};

struct download {
    struct work work;
    struct evhttp_request *request;
    struct identity identity;
    char *path;
    int fd; /* -1 if the file has been read into `content` */
    off_t size;
    struct buffer content;
};

static void download_free(struct download **pointer)
{
    AUTO(freep) struct download *download = *pointer;
    if (download == NULL)
        return;
    identity_free(&download->identity);
    free(download->path);
    closep(&download->fd);
    buffer_free(&download->content);
}

/* Opens the file, and reads it if it is small. Runs on a worker thread. */
static bool open_file(struct work *work, struct error *err)
{
    struct download *download = CONTAINER_OF(work, struct download, work);
    struct stat info;
    if (stat(download->path, &info) == 0 && !S_ISREG(info.st_mode))
        return error_set(err, ERROR_INVALID, "cannot read %s: it is %s", download->path,
                         S_ISDIR(info.st_mode) ? "a directory" : "not a regular file");
    download->fd = open(download->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (download->fd < 0 || fstat(download->fd, &info) < 0)
        return path_lookup_error(err, "read", download->path);

    download->size = info.st_size;
    if (info.st_size > MAX_SMALL_FILE_SIZE)
        return true;
    if (!system_read(download->fd, MAX_IN_MEMORY_SIZE, &download->content))
        return path_error(err, "read", download->path);
    download->size = (off_t)download->content.size;
    closep(&download->fd);
    return true;
}

/* Reads a decimal number and advances *at past it. Returns -1 if *at is not at a digit. */
static off_t parse_offset(char **at)
{
    if (!isdigit((unsigned char)**at))
        return -1;
    return strtoll(*at, at, 10);
}

/*
 * Narrows [*start, *end), which is the whole file on entry, to the range in a Range header. Returns
 * false unless the header is one valid byte range. HTTP allows a server to ignore the header.
 */
static bool parse_range(const char *header, off_t *start, off_t *end)
{
    static const char unit[] = "bytes=";
    if (header == NULL || strncasecmp(header, unit, strlen(unit)) != 0)
        return false;
    char *at = (char *)header + strlen(unit);
    off_t first = parse_offset(&at);
    if (*at != '-')
        return false;
    at++;
    off_t last = parse_offset(&at);
    if (*at != '\0' || (first < 0 && last < 0) || (last >= 0 && last < first))
        return false;

    if (first < 0) { /* "-N" asks for the last N bytes */
        *start = MAX(*end - last, 0);
        return true;
    }
    *start = first;
    if (last >= 0 && last < *end)
        *end = last + 1;
    return true;
}

/* Adds the file's bytes [start, end) to the body of the reply. */
static void add_content(struct download *download, off_t start, off_t end)
{
    struct evbuffer *body = evhttp_request_get_output_buffer(download->request);
    if (download->fd < 0) {
        evbuffer_add(body, buffer_span(&download->content).data + start, (size_t)(end - start));
        return;
    }
    /* Without this flag, libevent would mmap the file instead of using sendfile. */
    evbuffer_set_flags(body, EVBUFFER_FLAG_DRAINS_TO_FD);
    struct evbuffer_file_segment *file = memory_check(evbuffer_file_segment_new(
        take_fd(&download->fd), 0, download->size, EVBUF_FS_CLOSE_ON_FREE));
    off_t segment_size = MAX((end - start) / MAX_SEGMENTS, SEGMENT_SIZE);
    off_t offset = start;
    while (offset < end) {
        off_t size = MIN(end - offset, segment_size);
        evbuffer_add_file_segment(body, file, offset, size);
        offset += size;
    }
    evbuffer_file_segment_free(file);
}

static void send_file(struct download *download)
{
    struct evhttp_request *request = download->request;
    off_t start = 0;
    off_t end = download->size;
    bool is_partial = parse_range(http_header(request, "Range"), &start, &end);
    if (is_partial && start >= end) {
        http_set_header(request, "Content-Range", "bytes */%ld", download->size);
        http_reply_text(request, HTTP_STATUS_RANGE_NOT_SATISFIABLE, "");
        return;
    }
    if (is_partial)
        http_set_header(request, "Content-Range", "bytes %ld-%ld/%ld", start, end - 1,
                        download->size);

    AUTO(freep) char *name = memory_check(evhttp_uriencode(path_basename(download->path), -1, 0));
    http_set_header(request, "Content-Disposition", "inline; filename*=UTF-8''%s", name);
    http_set_header(request, "Accept-Ranges", "bytes");
    http_set_header(request, "Content-Length", "%ld", end - start);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        add_content(download, start, end);
    http_reply(request, is_partial ? HTTP_STATUS_PARTIAL_CONTENT : HTTP_STATUS_OK, CONTENT_TYPE,
               span_of(""));
}

static void on_file_opened(struct work *work, const struct error *err)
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
    if (!identity_from_request(workspace, call->request, &download->identity, err))
        return false;
    AUTO(freep) char *given = NULL;
    if (!http_parameter(call->request, "path", &given, err))
        return false;
    if (!path_resolve(given != NULL ? given : "", download->identity.home, &download->path, err))
        return false;

    download->work = (struct work){
        .run = open_file,
        .done = on_file_opened,
        .account = download->identity.worker_account,
    };
    worker_pool_submit(workspace->settings.workers, &download->work);
    download = NULL; /* on_file_opened frees it */
    return true;
}
