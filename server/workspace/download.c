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
#include "support/url.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define CONTENT_TYPE "application/octet-stream"

enum {
    /* A file whose stat size is no more than this is read into memory. */
    MAX_SMALL_FILE_SIZE = 64 * 1024,

    /* The limit on that read. Files in /proc can be large although stat reports a size of 0. */
    MAX_IN_MEMORY_SIZE = 64 * 1024 * 1024,
};

struct download {
    struct work work;
    struct http_request *request;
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

static void send_file(struct download *download)
{
    struct http_request *request = download->request;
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

    AUTO(freep) char *name = url_encode(path_basename(download->path));
    http_set_header(request, "Content-Disposition", "inline; filename*=UTF-8''%s", name);
    http_set_header(request, "Accept-Ranges", "bytes");

    int status = is_partial ? HTTP_STATUS_PARTIAL_CONTENT : HTTP_STATUS_OK;
    if (download->fd >= 0) {
        http_reply_file(request, status, CONTENT_TYPE, take_fd(&download->fd), start, end);
        return;
    }
    struct span part = {buffer_span(&download->content).data + start, (size_t)(end - start)};
    http_reply(request, status, CONTENT_TYPE, part);
}

static void on_file_opened(struct work *work, const struct error *err)
{
    AUTO(download_free) struct download *download = CONTAINER_OF(work, struct download, work);
    if (err != NULL)
        http_reply_json_error(download->request, err);
    else
        send_file(download);
}

bool download_file(void *arg, struct http_request *request, struct error *err)
{
    struct workspace *workspace = arg;
    AUTO(download_free) struct download *download = NEW(struct download);
    *download = (struct download){.request = request, .fd = -1};
    if (!identity_from_request(workspace, request, &download->identity, err))
        return false;
    AUTO(freep) char *given = NULL;
    if (!http_parameter(request, "path", &given, err))
        return false;
    if (!identity_resolve_path(&download->identity, given != NULL ? given : "", &download->path,
                               err))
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
