#include "kernels/runtime/capture.h"

#include <fcntl.h>

bool capture_begin(struct capture *capture, int target_fd, struct error *err)
{
    AUTO(closep) int original_fd = fcntl(target_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int ends[2];
    if (original_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot capture descriptor %d", target_fd);
    AUTO(closep) int read_fd = ends[0];
    AUTO(closep) int write_fd = ends[1];
    if (fcntl(read_fd, F_SETFL, O_NONBLOCK) < 0 || dup2(write_fd, target_fd) < 0)
        return error_errno(err, "cannot capture descriptor %d", target_fd);

    *capture = (struct capture){
        .target_fd = target_fd,
        .capacity = 16 * (size_t)sysconf(_SC_PAGESIZE), /* the default; see pipe(7) */
        .original_fd = take_fd(&original_fd),
        .read_fd = take_fd(&read_fd),
        .write_fd = take_fd(&write_fd),
    };
    return true;
}

void capture_read(const struct capture *capture, struct buffer *out)
{
    ssize_t size =
        read(capture->read_fd, buffer_reserve(out, capture->capacity), capture->capacity);
    if (size > 0)
        out->size += (size_t)size;
}

void capture_restore(const struct capture *capture)
{
    dup2(capture->original_fd, capture->target_fd);
}

void capture_end(struct capture *capture)
{
    if (capture->capacity == 0)
        return;
    capture_restore(capture);
    close(capture->original_fd);
    close(capture->read_fd);
    close(capture->write_fd);
    *capture = (struct capture){0};
}
