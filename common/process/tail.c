#include "common/process/tail.h"

#include "support/memory.h"

#include <fcntl.h>

enum {
    KEPT_SIZE = 1500,
    READ_SIZE = 64 * 1024,
};

struct tail {
    struct event *readable;
    struct buffer text;
    tail_listener *listener;
    void *arg;
};

static void read_pipe(struct tail *tail)
{
    char bytes[READ_SIZE];
    ssize_t size = read(event_get_fd(tail->readable), bytes, sizeof bytes);
    if (size == 0)
        event_del(tail->readable);
    if (size <= 0)
        return;
    if (tail->listener != NULL)
        tail->listener(tail->arg, (struct span){bytes, (size_t)size});

    size_t skipped = size > KEPT_SIZE ? (size_t)size - KEPT_SIZE : 0;
    buffer_add(&tail->text, bytes + skipped, (size_t)size - skipped);
    if (tail->text.size > KEPT_SIZE)
        buffer_drop(&tail->text, tail->text.size - KEPT_SIZE);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    read_pipe(arg);
}

bool tail_new(struct event_base *base, struct tail **out, int *writer_fd, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    evutil_make_socket_nonblocking(ends[0]);

    struct tail *tail = NEW(struct tail);
    tail->readable =
        memory_check(event_new(base, ends[0], EV_READ | EV_PERSIST, on_readable, tail));
    event_add(tail->readable, NULL);
    *out = tail;
    *writer_fd = ends[1];
    return true;
}

void tail_free(struct tail *tail)
{
    if (tail == NULL)
        return;
    int fd = event_get_fd(tail->readable);
    event_free(tail->readable);
    close(fd);
    buffer_free(&tail->text);
    free(tail);
}

void tail_listen(struct tail *tail, tail_listener *listener, void *arg)
{
    tail->listener = listener;
    tail->arg = arg;
}

void tail_read_now(struct tail *tail)
{
    if (tail != NULL)
        read_pipe(tail);
}

struct span tail_text(struct tail *tail)
{
    read_pipe(tail);
    return span_trim(buffer_span(&tail->text));
}
