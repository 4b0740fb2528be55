#include "kernels/runtime/output.h"

#include "kernels/runtime/capture.h"
#include "support/memory.h"
#include "support/scoped.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

/*
 * To put a write in its exact place among the descriptors' bytes, we must look into the pipes
 * first, and that system call costs as much as the print itself. So only the first few writes after
 * a tick or a flush pay it. In a flood the rest gather in `staged`, which behaves like a stdio
 * buffer: bytes from the descriptors can overtake it until it is flushed.
 */
enum {
    EXACT_WRITES = 32,
    STAGED_SIZE = 64 * 1024,
    TICK_NS = 5 * 1000 * 1000, /* a line waits for one tick at most, an unfinished one for two */
    TICK_EVENT = STREAM_COUNT,
};

struct output {
    pthread_mutex_t lock;
    struct batcher batcher;
    struct capture captures[STREAM_COUNT];
    struct buffer staged;
    enum stream staged_stream;
    unsigned exact_writes_left;
    int events_fd; /* an epoll set of the pipes and the timer */
    int timer_fd;
    bool ticking;
};

static bool watch(const struct output *output, int fd, uint32_t tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = tag};
    return epoll_ctl(output->events_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool set_up(struct output *output, struct error *err)
{
    output->events_fd = epoll_create1(EPOLL_CLOEXEC);
    output->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (output->events_fd < 0 || output->timer_fd < 0 ||
        !watch(output, output->timer_fd, TICK_EVENT))
        return error_errno(err, "cannot make the output timer");

    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (!capture_begin(&output->captures[stream], STDOUT_FILENO + (int)stream, err))
            return false;
        if (!watch(output, output->captures[stream].reader, stream))
            return error_errno(err, "cannot watch the output pipes");
    }
    return true;
}

bool output_new(batch_sink *sink, void *arg, struct output **out, struct error *err)
{
    struct output *output = NEW(struct output);
    pthread_mutex_init(&output->lock, NULL);
    output->batcher = (struct batcher){.sink = sink, .arg = arg};
    if (!set_up(output, err)) {
        output_free(output);
        return false;
    }
    *out = output;
    return true;
}

void output_release_descriptors(struct output *output)
{
    HOLD_LOCK(&output->lock);
    closep(&output->events_fd);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        capture_end(&output->captures[stream]);
}

void output_abandon(const struct output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        capture_restore(&output->captures[stream]);
}

void output_free(struct output *output)
{
    if (output == NULL)
        return;
    output_release_descriptors(output);
    closep(&output->timer_fd);
    batcher_free(&output->batcher);
    buffer_free(&output->staged);
    pthread_mutex_destroy(&output->lock);
    free(output);
}

static void start_ticking(struct output *output)
{
    if (output->ticking || !output->batcher.open)
        return;
    timerfd_settime(output->timer_fd, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NS}, NULL);
    output->ticking = true;
}

/* Batches what the pipes hold. Returns whether a tick is due. */
static bool drain_pipes(struct output *output)
{
    struct epoll_event events[STREAM_COUNT + 1];
    int count = epoll_wait(output->events_fd, events, COUNT_OF(events), 0);
    bool tick_due = false;
    for (int i = 0; i < count; i++) {
        uint32_t tag = events[i].data.u32;
        if (tag == TICK_EVENT) {
            tick_due = true;
            continue;
        }
        AUTO(buffer_free) struct buffer bytes = {0};
        capture_read(&output->captures[tag], &bytes);
        batcher_add(&output->batcher, tag, buffer_span(&bytes));
        start_ticking(output);
    }
    return tick_due;
}

static void batch_staged(struct output *output)
{
    batcher_add(&output->batcher, output->staged_stream, buffer_span(&output->staged));
    buffer_clear(&output->staged);
}

static void settle(struct output *output)
{
    drain_pipes(output);
    batch_staged(output);
}

void output_open(struct output *output)
{
    HOLD_LOCK(&output->lock);
    batch_staged(output);
    batcher_open(&output->batcher);
    output->exact_writes_left = EXACT_WRITES;
}

void output_close(struct output *output)
{
    HOLD_LOCK(&output->lock);
    settle(output);
    batcher_close(&output->batcher);
}

void output_write(struct output *output, enum stream stream, struct span text)
{
    HOLD_LOCK(&output->lock);
    bool exact = output->exact_writes_left > 0;
    if (exact || stream != output->staged_stream || output->staged.size + text.size > STAGED_SIZE) {
        settle(output);
        batcher_add(&output->batcher, stream, text);
        output->staged_stream = stream;
        output->exact_writes_left -= exact;
    } else {
        buffer_add(&output->staged, text.data, text.size);
    }
    start_ticking(output);
}

void output_flush(struct output *output)
{
    HOLD_LOCK(&output->lock);
    if (output->staged.size > 0)
        settle(output);
    output->exact_writes_left = EXACT_WRITES;
}

void output_send(struct output *output)
{
    HOLD_LOCK(&output->lock);
    settle(output);
    batcher_send(&output->batcher);
}

int output_fd(const struct output *output)
{
    return output->events_fd;
}

void output_work(struct output *output)
{
    HOLD_LOCK(&output->lock);
    uint64_t expirations;
    if (!drain_pipes(output) || read(output->timer_fd, &expirations, sizeof expirations) < 0)
        return;

    batch_staged(output);
    output->exact_writes_left = EXACT_WRITES;
    output->ticking = false;
    if (batcher_tick(&output->batcher))
        start_ticking(output);
}
