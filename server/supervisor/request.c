#include "server/supervisor/request.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    INTERRUPT_REPEAT_MS = 2000, /* long enough for a cell's clean-up code to finish */
    HALF_ENDED_MS = 10000, /* of silence, with only one of the reply and the idle status here */
    HALF_INTERRUPTED_MS = 1000, /* an interrupt in ipykernel's own code costs the reply */
};

struct progress {
    bool open;
    bool started; /* before its busy status, an interrupt would find no cell */
    bool replied;
    bool idle;
    bool interrupting;
    bool overdue;
    bool awaiting_interrupt_reply; /* until it comes, the interrupt could hit the next request */
};

struct request {
    struct link *link;
    bool interrupt_by_message;
    int grace_ms;
    const struct request_observer *observer;
    void *arg;

    struct progress progress;
    char id[MESSAGE_ID_SIZE];
    char interrupt_id[MESSAGE_ID_SIZE];
    struct buffer reply;
    struct buffer question; /* the header of an input_request that awaits its answer */
    struct event *repeat_timer;
    struct event *grace_timer;
    struct event *silence_timer;
};

static void finish(struct request *request)
{
    request->progress = (struct progress){0};
    buffer_clear(&request->question);
    evtimer_del(request->repeat_timer);
    evtimer_del(request->grace_timer);
    evtimer_del(request->silence_timer);

    AUTO(buffer_free) struct buffer reply = request->reply;
    request->reply = (struct buffer){0};
    request->observer->finished(request->arg, (struct span){reply.data, reply.size});
}

static void repeat_later(struct request *request)
{
    timer_start(request->repeat_timer, MIN(INTERRUPT_REPEAT_MS, request->grace_ms / 2 + 1));
}

static void deliver_interrupt(struct request *request)
{
    if (request->progress.replied || request->progress.idle)
        return;
    buffer_clear(&request->question); /* an answer now would be left for a later prompt */
    struct error err;
    if (!request->interrupt_by_message)
        request->observer->signal(request->arg);
    else if (link_send(request->link, CHANNEL_CONTROL, "interrupt_request", (struct message){0},
                       request->interrupt_id, &err))
        request->progress.awaiting_interrupt_reply = true;
    repeat_later(request);
}

/* In an await, ipykernel acts on an interrupt only when something else wakes its loop. */
static void nudge(struct request *request)
{
    char id[MESSAGE_ID_SIZE];
    struct error err;
    if (!link_send(request->link, CHANNEL_SHELL, "kernel_info_request", (struct message){0}, id,
                   &err))
        request->observer->given_up(request->arg, "was killed because it took no more requests");
}

static void on_repeat(evutil_socket_t fd, short what, void *arg)
{
    deliver_interrupt(arg);
    nudge(arg);
}

static void on_grace_over(evutil_socket_t fd, short what, void *arg)
{
    struct request *request = arg;
    request->progress.overdue = !request->progress.replied && !request->progress.idle;
    if (request->progress.overdue)
        request->observer->given_up(request->arg, "was killed because it ignored an interrupt");
}

static void on_silence(evutil_socket_t fd, short what, void *arg)
{
    finish(arg);
}

struct request *request_new(const struct supervisor *supervisor, struct link *link,
                            bool interrupt_by_message, const struct request_observer *observer,
                            void *arg)
{
    struct event_base *base = supervisor->base;
    struct request *request = NEW(struct request);
    *request = (struct request){
        .link = link,
        .interrupt_by_message = interrupt_by_message,
        .grace_ms = supervisor->settings.interrupt_grace_ms,
        .observer = observer,
        .arg = arg,
        .repeat_timer = timer_new(base, on_repeat, request),
        .grace_timer = timer_new(base, on_grace_over, request),
        .silence_timer = timer_new(base, on_silence, request),
    };
    return request;
}

void request_free(struct request *request)
{
    if (request == NULL)
        return;
    event_free(request->repeat_timer);
    event_free(request->grace_timer);
    event_free(request->silence_timer);
    buffer_free(&request->reply);
    buffer_free(&request->question);
    free(request);
}

bool request_is_open(const struct request *request)
{
    return request->progress.open;
}

bool request_is_overdue(const struct request *request)
{
    return request->progress.overdue;
}

void request_send(struct request *request, const char *type, struct message message)
{
    request->progress = (struct progress){.open = true};
    struct error err;
    if (!link_send(request->link, CHANNEL_SHELL, type, message, request->id, &err))
        request->observer->given_up(request->arg, "was killed because it took no more requests");
}

static void receive_broadcast(struct request *request, const struct message *message)
{
    struct progress *progress = &request->progress;
    if (!progress->started) {
        progress->started = true;
        if (progress->interrupting)
            deliver_interrupt(request);
    }
    if (!scan_is(message_type(message), "status"))
        request->observer->output(request->arg, message);
    else if (scan_is(scan_member(message->content, "execution_state"), "idle"))
        progress->idle = true;
}

void request_receive(struct request *request, enum channel_name channel,
                     const struct message *message)
{
    struct progress *progress = &request->progress;
    const char *id = channel == CHANNEL_CONTROL ? request->interrupt_id : request->id;
    if (!progress->open || !message_has_parent(message, id))
        return;

    /* Output after the idle status is a thread's, which may never fall silent. */
    bool is_afterthought = channel == CHANNEL_IOPUB && progress->idle;
    if (channel == CHANNEL_CONTROL) {
        progress->awaiting_interrupt_reply = false;
    } else if (channel == CHANNEL_IOPUB) {
        receive_broadcast(request, message);
    } else if (channel == CHANNEL_STDIN) {
        buffer_clear(&request->question);
        buffer_add(&request->question, message->header.data, message->header.size);
        request->observer->asked(request->arg, message->content);
    } else if (!progress->replied) {
        progress->replied = true;
        buffer_add(&request->reply, message->content.data, message->content.size);
    }

    if (progress->replied && progress->idle && !progress->awaiting_interrupt_reply)
        finish(request);
    else if ((progress->replied || progress->idle) && !is_afterthought)
        timer_start(request->silence_timer,
                    progress->interrupting ? HALF_INTERRUPTED_MS : HALF_ENDED_MS);
}

bool request_awaits_answer(const struct request *request)
{
    return request->question.size > 0;
}

void request_answer(struct request *request, struct span line)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "value", line);
    struct message reply = {.parent = buffer_span(&request->question),
                            .content = buffer_span(&content)};
    char id[MESSAGE_ID_SIZE];
    struct error err;
    if (!link_send(request->link, CHANNEL_STDIN, "input_reply", reply, id, &err))
        request->observer->given_up(request->arg, "was killed because it took no answer");
    buffer_clear(&request->question);
}

void request_interrupt(struct request *request)
{
    if (!request->progress.open || request->progress.interrupting)
        return;
    request->progress.interrupting = true;
    timer_start(request->grace_timer, request->grace_ms);
    if (request->progress.started)
        deliver_interrupt(request);
    else /* background work may be keeping it from starting */
        repeat_later(request);
}
