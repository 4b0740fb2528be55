#include "kernels/runtime/capture.h"

#include <fcntl.h>

bool capture_begin(struct capture *capture, int target, struct error *err)
{
    AUTO(closep) int original = fcntl(target, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int ends[2] = {-1, -1};
    bool piped = original >= 0 && pipe2(ends, O_CLOEXEC) == 0;
    AUTO(closep) int reader = ends[0];
    AUTO(closep) int writer = ends[1];
    if (!piped || fcntl(reader, F_SETFL, O_NONBLOCK) < 0 || dup2(writer, target) < 0)
        return error_errno(err, "cannot capture descriptor %d", target);

    *capture = (struct capture){
        .target = target,
        .capacity = 16 * (size_t)sysconf(_SC_PAGESIZE), /* see pipe(7) */
        .original = take_fd(&original),
        .reader = take_fd(&reader),
        .writer = take_fd(&writer),
    };
    return true;
}

void capture_read(const struct capture *capture, struct buffer *out)
{
    ssize_t size = read(capture->reader, buffer_reserve(out, capture->capacity), capture->capacity);
    if (size > 0)
        out->size += (size_t)size;
}

void capture_restore(const struct capture *capture)
{
    dup2(capture->original, capture->target);
}

void capture_end(struct capture *capture)
{
    if (capture->capacity == 0)
        return;
    capture_restore(capture);
    close(capture->original);
    close(capture->reader);
    close(capture->writer);
    *capture = (struct capture){0};
}
