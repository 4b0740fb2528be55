#include "kernels/runtime/output.h"

#include "kernels/runtime/capture.h"
#include "support/memory.h"
#include "support/scoped.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

/*
 * To keep the engine's text in order with what is written to descriptors 1 and 2, output_write has
 * to drain the pipes first. That system call costs as much as the print itself, so only the first
 * ORDERED_WRITES writes after a timer tick or a flush make it. Further writes collect in
 * `buffered`, which behaves like a stdio buffer: bytes from the descriptors can overtake its text
 * until it is flushed.
 */
enum {
    ORDERED_WRITES = 32,
    MAX_BUFFERED_SIZE = 64 * 1024,
    TICK_NS = 5 * 1000 * 1000, /* a complete line waits one tick at most, an incomplete one two */
    TICK_EVENT = STREAM_COUNT, /* the timer's tag in the epoll set; a pipe's tag is its stream */
};

struct output {
    pthread_mutex_t lock; /* guards all the other fields */
    struct batcher batcher;
    struct capture captures[STREAM_COUNT];
    struct buffer buffered;      /* text from output_write that the batcher has not got yet */
    enum stream buffered_stream; /* the stream that `buffered` belongs to */
    unsigned ordered_writes_left;
    int epoll_fd; /* watches the two pipes and the timer */
    int timer_fd; /* a one-shot timer for the batcher's next tick */
    bool is_timer_armed;
};

static bool add_to_epoll(const struct output *output, int fd, uint32_t tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = tag};
    return epoll_ctl(output->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool set_up(struct output *output, struct error *err)
{
    output->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    output->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (output->epoll_fd < 0 || output->timer_fd < 0)
        return error_errno(err, "cannot make the output timer");
    if (!add_to_epoll(output, output->timer_fd, TICK_EVENT))
        return error_errno(err, "cannot make the output timer");

    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        if (!capture_begin(&output->captures[stream], STDOUT_FILENO + (int)stream, err))
            return false;
        if (!add_to_epoll(output, output->captures[stream].read_fd, stream))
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

void output_stop_capturing(struct output *output)
{
    HOLD_LOCK(&output->lock);
    closep(&output->epoll_fd);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        capture_end(&output->captures[stream]);
}

void output_restore_after_fork(const struct output *output)
{
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        capture_restore(&output->captures[stream]);
}

void output_free(struct output *output)
{
    if (output == NULL)
        return;
    output_stop_capturing(output);
    closep(&output->timer_fd);
    batcher_free(&output->batcher);
    buffer_free(&output->buffered);
    pthread_mutex_destroy(&output->lock);
    free(output);
}

/* Schedules a tick, unless one is already scheduled or the batcher is closed. */
static void arm_timer(struct output *output)
{
    if (output->is_timer_armed || !output->batcher.is_open)
        return;
    timerfd_settime(output->timer_fd, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NS}, NULL);
    output->is_timer_armed = true;
}

/* Moves the contents of the pipes into the batcher. Returns true if the timer has expired. */
static bool drain_pipes(struct output *output)
{
    struct epoll_event events[STREAM_COUNT + 1];
    int count = epoll_wait(output->epoll_fd, events, COUNT_OF(events), 0);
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
        arm_timer(output);
    }
    return tick_due;
}

static void batch_buffered_text(struct output *output)
{
    batcher_add(&output->batcher, output->buffered_stream, buffer_span(&output->buffered));
    buffer_clear(&output->buffered);
}

/* Moves all text written so far into the batcher: first the pipes', then the buffered text. */
static void batch_everything(struct output *output)
{
    drain_pipes(output);
    batch_buffered_text(output);
}

void output_open(struct output *output)
{
    HOLD_LOCK(&output->lock);
    batch_buffered_text(output);
    batcher_open(&output->batcher);
    output->ordered_writes_left = ORDERED_WRITES;
}

void output_close(struct output *output)
{
    HOLD_LOCK(&output->lock);
    batch_everything(output);
    batcher_close(&output->batcher);
}

void output_write(struct output *output, enum stream stream, struct span text)
{
    HOLD_LOCK(&output->lock);
    bool must_keep_order = output->ordered_writes_left > 0;
    if (must_keep_order || stream != output->buffered_stream ||
        output->buffered.size + text.size > MAX_BUFFERED_SIZE) {
        batch_everything(output);
        batcher_add(&output->batcher, stream, text);
        output->buffered_stream = stream;
        if (must_keep_order)
            output->ordered_writes_left--;
    } else {
        buffer_add(&output->buffered, text.data, text.size);
    }
    arm_timer(output);
}

void output_flush(struct output *output)
{
    HOLD_LOCK(&output->lock);
    if (output->buffered.size > 0)
        batch_everything(output);
    output->ordered_writes_left = ORDERED_WRITES;
}

void output_send(struct output *output)
{
    HOLD_LOCK(&output->lock);
    batch_everything(output);
    batcher_send(&output->batcher);
}

int output_fd(const struct output *output)
{
    return output->epoll_fd;
}

void output_handle_events(struct output *output)
{
    HOLD_LOCK(&output->lock);
    bool tick_due = drain_pipes(output);
    if (!tick_due)
        return;
    uint64_t expirations;
    if (read(output->timer_fd, &expirations, sizeof expirations) < 0)
        return;

    batch_buffered_text(output);
    output->ordered_writes_left = ORDERED_WRITES;
    output->is_timer_armed = false;
    if (batcher_tick(&output->batcher))
        arm_timer(output);
}
