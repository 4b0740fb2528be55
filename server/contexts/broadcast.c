#include "server/contexts/broadcast.h"

#include "server/contexts/events.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    RECHECK_MS = 1000, /* how often a waiting cell checks whether its readers have stalled */
    SMALL_LOGS_PER_BUDGET = 16,
};

struct reader {
    struct broadcast *broadcast;
    struct event_sink *sink;
    int64_t seq;             /* of the last event that it was sent */
    int64_t last_sent_at_ms; /* or when it was added */
    LIST_ENTRY(reader) link;
};

struct broadcast {
    struct event_sink sink;
    struct event_log log;
    struct broadcast_budget *budget;
    struct broadcast_options options;
    LIST_HEAD(, reader) readers;
    struct event *resume_timer; /* is pending while the cell waits */
    struct event *abandon_timer;
    bool has_ended;
    bool is_released;
    LIST_ENTRY(broadcast) link;
};

static void free_if_unused(struct broadcast *broadcast)
{
    if (!broadcast->is_released || !broadcast->has_ended || !LIST_EMPTY(&broadcast->readers))
        return;
    LIST_REMOVE(broadcast, link);
    broadcast->budget->size -= broadcast->log.size;
    event_log_free(&broadcast->log);
    event_free(broadcast->resume_timer);
    event_free(broadcast->abandon_timer);
    free(broadcast);
}

/* The budget. */

/* Returns true if some reader has not been sent the event `seq`, and has not stalled. */
static bool has_reader_before(const struct broadcast *broadcast, int64_t seq)
{
    int stall_timeout_ms = broadcast->options.stall_timeout_ms;
    const struct reader *reader;
    LIST_FOREACH(reader, &broadcast->readers, link)
        if (reader->seq < seq &&
            (stall_timeout_ms == BROADCAST_NO_TIMEOUT ||
             system_monotonic_ms() - reader->last_sent_at_ms < stall_timeout_ms))
            return true;
    return false;
}

/*
 * Returns the largest log whose oldest events no reader is waiting for, or NULL. A small log is
 * spared while a larger one is held by its readers, so that one slow client cannot empty the rest.
 */
static struct broadcast *find_log_to_shorten(const struct broadcast_budget *budget)
{
    struct broadcast *found = NULL;
    size_t largest_held_size = 0;
    struct broadcast *each;
    LIST_FOREACH(each, &budget->members, link) {
        int64_t seq = event_log_next_to_drop(&each->log);
        if (seq != 0 && has_reader_before(each, seq))
            largest_held_size = MAX(largest_held_size, each->log.size);
        else if (seq != 0 && (found == NULL || each->log.size > found->log.size))
            found = each;
    }
    size_t spared_size = MIN(largest_held_size, budget->max_size / SMALL_LOGS_PER_BUDGET);
    return found != NULL && found->log.size > spared_size ? found : NULL;
}

/* Drops events until the logs fit in the budget. Returns false if they cannot be made to fit. */
static bool make_room(struct broadcast_budget *budget)
{
    while (budget->size > budget->max_size) {
        struct broadcast *broadcast = find_log_to_shorten(budget);
        if (broadcast == NULL)
            return false;
        budget->size -= broadcast->log.size;
        event_log_drop(&broadcast->log);
        budget->size += broadcast->log.size;
    }
    return true;
}

/* Readers. */

static void remove_reader(struct reader *reader)
{
    LIST_REMOVE(reader, link);
    free(reader);
}

static void end_reader(struct reader *reader)
{
    reader->sink->ops->end(reader->sink, span_of(""));
    remove_reader(reader);
}

static void send_next_events(struct reader *reader)
{
    const struct event_log *log = &reader->broadcast->log;
    struct event_sink *sink = reader->sink;
    if (reader->seq < log->dropped_seq) {
        AUTO(buffer_free) struct buffer line = {0};
        events_add_lost(&line, log->dropped_seq - reader->seq, log->dropped_seq);
        sink->ops->write(sink, buffer_span(&line));
        reader->seq = log->dropped_seq;
    }
    sink->ops->write(sink, event_log_read(log, &reader->seq));
    reader->last_sent_at_ms = system_monotonic_ms();
}

/* Sends what the reader has room for. Frees the reader if that was the end. */
static void send_pending(struct reader *reader)
{
    const struct broadcast *broadcast = reader->broadcast;
    while (reader->seq < broadcast->log.last_seq && !reader->sink->ops->is_full(reader->sink))
        send_next_events(reader);
    if (broadcast->has_ended && reader->seq == broadcast->log.last_seq)
        end_reader(reader);
}

/* Acts on a reader's progress or departure, which may let the cell go on. */
static void after_reader_event(struct broadcast *broadcast)
{
    if (evtimer_pending(broadcast->resume_timer, NULL))
        timer_start(broadcast->resume_timer, 0);
    make_room(broadcast->budget);
    free_if_unused(broadcast);
}

static void on_reader_resumed(void *reader)
{
    struct broadcast *broadcast = ((struct reader *)reader)->broadcast;
    send_pending(reader);
    after_reader_event(broadcast);
}

static void on_reader_disconnected(void *reader)
{
    struct broadcast *broadcast = ((struct reader *)reader)->broadcast;
    remove_reader(reader);
    int after_ms = broadcast->options.abandon_after_ms;
    if (LIST_EMPTY(&broadcast->readers) && !broadcast->has_ended &&
        after_ms != BROADCAST_NO_TIMEOUT)
        timer_start(broadcast->abandon_timer, after_ms);
    after_reader_event(broadcast);
}

void broadcast_add_reader(struct broadcast *broadcast, struct event_sink *sink, int64_t seq)
{
    struct reader *reader = NEW(struct reader);
    *reader = (struct reader){
        .broadcast = broadcast, .sink = sink, .seq = seq, .last_sent_at_ms = system_monotonic_ms()};
    LIST_INSERT_HEAD(&broadcast->readers, reader, link);
    sink->on_disconnect = on_reader_disconnected;
    sink->on_resume = on_reader_resumed;
    sink->arg = reader;
    evtimer_del(broadcast->abandon_timer);
    send_pending(reader);
}

/* The cell's sink. */

static struct broadcast *broadcast_of(struct event_sink *sink)
{
    return CONTAINER_OF(sink, struct broadcast, sink);
}

static void write_lines(struct event_sink *sink, struct span lines)
{
    struct broadcast *broadcast = broadcast_of(sink);
    broadcast->budget->size -= broadcast->log.size;
    event_log_append(&broadcast->log, lines);
    broadcast->budget->size += broadcast->log.size;

    for (struct reader *reader = LIST_FIRST(&broadcast->readers), *next; reader != NULL;
         reader = next) {
        next = LIST_NEXT(reader, link);
        send_pending(reader);
    }
    make_room(broadcast->budget);
}

static bool is_full(struct event_sink *sink)
{
    struct broadcast *broadcast = broadcast_of(sink);
    if (make_room(broadcast->budget) || !has_reader_before(broadcast, broadcast->log.last_seq))
        return false;
    if (!evtimer_pending(broadcast->resume_timer, NULL))
        timer_start(broadcast->resume_timer, RECHECK_MS);
    return true;
}

static void end(struct event_sink *sink, struct span lines)
{
    struct broadcast *broadcast = broadcast_of(sink);
    broadcast->has_ended = true;
    evtimer_del(broadcast->resume_timer);
    evtimer_del(broadcast->abandon_timer);
    write_lines(sink, lines);
    free_if_unused(broadcast);
}

static void on_resume_timer(evutil_socket_t fd, short what, void *arg)
{
    struct broadcast *broadcast = arg;
    event_sink_resume(&broadcast->sink);
}

static void on_abandon_timer(evutil_socket_t fd, short what, void *arg)
{
    const struct broadcast *broadcast = arg;
    if (!broadcast->is_released)
        broadcast->options.on_abandoned(broadcast->options.arg);
}

/* The broadcast itself. */

struct broadcast *broadcast_new(struct event_base *base, struct broadcast_budget *budget,
                                struct broadcast_options options)
{
    static const struct event_sink_ops ops = {.write = write_lines, .is_full = is_full, .end = end};
    struct broadcast *broadcast = NEW(struct broadcast);
    *broadcast = (struct broadcast){
        .sink.ops = &ops,
        .budget = budget,
        .options = options,
        .resume_timer = timer_new(base, on_resume_timer, broadcast),
        .abandon_timer = timer_new(base, on_abandon_timer, broadcast),
    };
    LIST_INSERT_HEAD(&budget->members, broadcast, link);
    return broadcast;
}

void broadcast_release(struct broadcast *broadcast)
{
    broadcast->is_released = true;
    free_if_unused(broadcast);
}

void broadcast_end_all(struct broadcast_budget *budget)
{
    for (struct broadcast *each = LIST_FIRST(&budget->members), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        for (struct reader *reader = LIST_FIRST(&each->readers), *after; reader != NULL;
             reader = after) {
            after = LIST_NEXT(reader, link);
            end_reader(reader);
        }
        free_if_unused(each);
    }
}

struct event_sink *broadcast_sink(struct broadcast *broadcast)
{
    return &broadcast->sink;
}

const struct event_log *broadcast_log(const struct broadcast *broadcast)
{
    return &broadcast->log;
}
