#include "server/supervisor/request.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    /* The pause between interrupts, which is long enough for a cell's clean-up code to finish. */
    INTERRUPT_REPEAT_MS = 2000,

    /* How long a kernel may be silent after sending only one of the reply and the idle status. */
    SILENCE_TIMEOUT_MS = 10000,

    /* The shorter wait after an interrupt: ipykernel never replies if its own code was hit. */
    INTERRUPTED_SILENCE_TIMEOUT_MS = 1000,
};

enum request_state {
    REQUEST_INACTIVE,
    REQUEST_SENT,           /* not yet started, so an interrupt would find no cell to stop */
    REQUEST_RUNNING,        /* the first iopub message, normally the busy status, has arrived */
    REQUEST_REPLIED_EARLY,  /* the reply has arrived ahead of all iopub messages */
    REQUEST_AWAITING_IDLE,  /* the reply has arrived, but not the idle status */
    REQUEST_AWAITING_REPLY, /* the idle status has arrived, but not the reply */
    REQUEST_COMPLETE,       /* both have arrived; only an interrupt_reply can be outstanding */
};

enum request_event {
    EVENT_SEND,
    EVENT_IOPUB_MESSAGE,
    EVENT_IDLE_STATUS,
    EVENT_REPLY,
    EVENT_FINISH,
};

static const struct transition {
    enum request_state from;
    enum request_event event;
    enum request_state to;
} transitions[] = {
    {REQUEST_INACTIVE, EVENT_SEND, REQUEST_SENT},
    {REQUEST_SENT, EVENT_IOPUB_MESSAGE, REQUEST_RUNNING},
    {REQUEST_SENT, EVENT_REPLY, REQUEST_REPLIED_EARLY},
    {REQUEST_RUNNING, EVENT_REPLY, REQUEST_AWAITING_IDLE},
    {REQUEST_RUNNING, EVENT_IDLE_STATUS, REQUEST_AWAITING_REPLY},
    {REQUEST_REPLIED_EARLY, EVENT_IOPUB_MESSAGE, REQUEST_AWAITING_IDLE},
    {REQUEST_AWAITING_IDLE, EVENT_IDLE_STATUS, REQUEST_COMPLETE},
    {REQUEST_AWAITING_REPLY, EVENT_REPLY, REQUEST_COMPLETE},
    {REQUEST_COMPLETE, EVENT_FINISH, REQUEST_INACTIVE},

    /* These follow the silence timeout. */
    {REQUEST_REPLIED_EARLY, EVENT_FINISH, REQUEST_INACTIVE},
    {REQUEST_AWAITING_IDLE, EVENT_FINISH, REQUEST_INACTIVE},
    {REQUEST_AWAITING_REPLY, EVENT_FINISH, REQUEST_INACTIVE},
};

enum interrupt_state {
    INTERRUPT_NONE,
    INTERRUPT_REQUESTED, /* interrupts are repeated until the request ends */
    INTERRUPT_IGNORED,   /* the request outlasted interrupt_grace_ms; the kernel is being killed */
};

struct request {
    struct kernel_client *client;
    bool interrupt_by_message;
    int interrupt_grace_ms;
    const struct request_observer *observer;
    void *arg;

    enum request_state state; /* changed only by apply_event */
    char id[MESSAGE_ID_SIZE];
    struct buffer forwarded_id; /* takes the place of `id`, unless it is empty */
    bool has_no_reply;
    struct buffer reply;
    struct buffer input_request_header; /* empty unless an input_request is unanswered */
    struct event *silence_timer;
    struct output_flow flow;
    bool is_paused; /* iopub is not being read; changed only by apply_flow */

    enum interrupt_state interrupt_state; /* changed only by set_interrupt_state */
    char interrupt_id[MESSAGE_ID_SIZE];   /* the msg_id of the latest interrupt_request */
    bool awaits_interrupt_reply;
    struct event *repeat_timer;
    struct event *kill_timer;
};

/* State. */

/* Moves the request to its next state. Returns false if the event changes nothing in this state. */
static bool apply_event(struct request *request, enum request_event event)
{
    for (size_t i = 0; i < COUNT_OF(transitions); i++) {
        if (transitions[i].from == request->state && transitions[i].event == event) {
            request->state = transitions[i].to;
            return true;
        }
    }
    return false;
}

static void set_interrupt_state(struct request *request, enum interrupt_state state)
{
    request->interrupt_state = state;
    switch (state) {
    case INTERRUPT_NONE:
        request->awaits_interrupt_reply = false;
        evtimer_del(request->repeat_timer);
        evtimer_del(request->kill_timer);
        break;
    case INTERRUPT_REQUESTED:
        timer_start(request->kill_timer, request->interrupt_grace_ms);
        break;
    case INTERRUPT_IGNORED:
        request->observer->kill_kernel(request->arg, "was killed because it ignored an interrupt");
        break;
    }
}

/* Returns true if the request is active, and neither its reply nor its idle status has arrived. */
static bool is_executing(const struct request *request)
{
    return request->state == REQUEST_SENT || request->state == REQUEST_RUNNING;
}

bool request_is_active(const struct request *request)
{
    return request->state != REQUEST_INACTIVE;
}

bool request_ignored_interrupt(const struct request *request)
{
    return request->interrupt_state == INTERRUPT_IGNORED;
}

/* Pausing. */

/* Starts the wait for the second of the reply and the idle status. A pause is not a silence. */
static void restart_silence_timer(struct request *request)
{
    bool is_interrupted = request->interrupt_state != INTERRUPT_NONE;
    if (request->is_paused || !request_is_active(request) || is_executing(request))
        evtimer_del(request->silence_timer);
    else
        timer_start(request->silence_timer,
                    is_interrupted ? INTERRUPTED_SILENCE_TIMEOUT_MS : SILENCE_TIMEOUT_MS);
}

/* Stops or resumes reading iopub, after a change to request->flow. */
static void apply_flow(struct request *request)
{
    bool must_pause = output_flow_must_pause(&request->flow);
    if (must_pause == request->is_paused)
        return;
    request->is_paused = must_pause;
    kernel_client_set_paused(request->client, must_pause);
    restart_silence_timer(request);
}

void request_want_pause(struct request *request, bool wants_pause)
{
    output_flow_want_pause(&request->flow, wants_pause && request_is_active(request));
    apply_flow(request);
}

bool request_wants_pause(const struct request *request)
{
    return request->flow.wants_pause;
}

void request_advance_output(struct request *request, enum output_stage stage)
{
    output_flow_advance(&request->flow, stage);
    apply_flow(request);
}

/* Sending. */

/* Sends a message on the shell channel, or has the kernel killed if its queue is full. */
static void send_on_shell(struct request *request, const char *type, struct message message,
                          char id[MESSAGE_ID_SIZE])
{
    struct error err;
    if (!kernel_client_send(request->client, CHANNEL_SHELL, type, message, id, &err))
        request->observer->kill_kernel(request->arg, "was killed because it took no more requests");
}

void request_send(struct request *request, const char *type, struct message message)
{
    apply_event(request, EVENT_SEND);
    send_on_shell(request, type, message, request->id);
}

void request_send_large(struct request *request, const char *type, struct message_builder builder)
{
    apply_event(request, EVENT_SEND);
    kernel_client_send_large(request->client, CHANNEL_SHELL, type, (struct span){0}, builder,
                             request->id);
}

void request_forward(struct request *request, const struct message *message, bool has_reply)
{
    apply_event(request, EVENT_SEND);
    scan_decode(scan_member(message->header, "msg_id"), &request->forwarded_id);
    request->has_no_reply = !has_reply;
    struct error err;
    if (!kernel_client_forward(request->client, message, &err))
        request->observer->kill_kernel(request->arg, "was killed because it took no more requests");
}

bool request_awaits_input(const struct request *request)
{
    return request->input_request_header.size > 0;
}

/* A message_builder for an input_reply. `arg` is a buffer that holds the line. */
static void build_input_reply(void *arg, struct buffer *metadata, struct buffer *content)
{
    AUTO(freep) struct buffer *line = arg;
    emit_object_of(content, "value", buffer_span(line));
    buffer_free(line);
}

void request_send_input(struct request *request, struct span line)
{
    struct span parent = buffer_span(&request->input_request_header);
    char id[MESSAGE_ID_SIZE];
    if (line.size >= LARGE_MESSAGE_SIZE) {
        struct buffer *copy = NEW(struct buffer);
        buffer_add(copy, line.data, line.size);
        kernel_client_send_large(request->client, CHANNEL_STDIN, "input_reply", parent,
                                 (struct message_builder){build_input_reply, copy}, id);
    } else {
        AUTO(buffer_free) struct buffer content = {0};
        emit_object_of(&content, "value", line);
        struct message reply = {.parent = parent, .content = buffer_span(&content)};
        struct error err;
        if (!kernel_client_send(request->client, CHANNEL_STDIN, "input_reply", reply, id, &err))
            request->observer->kill_kernel(request->arg, "was killed because it took no answer");
    }
    buffer_clear(&request->input_request_header);
}

static void forget_prompt(struct request *request)
{
    buffer_clear(&request->input_request_header);
    kernel_client_cancel_large(request->client, CHANNEL_STDIN);
}

/* Interrupting. */

static void start_repeat_timer(struct request *request)
{
    timer_start(request->repeat_timer,
                MIN(INTERRUPT_REPEAT_MS, request->interrupt_grace_ms / 2 + 1));
}

static void send_interrupt(struct request *request)
{
    if (!is_executing(request))
        return;

    /* Forget any pending prompt. The kernel would take a late answer for its next prompt. */
    forget_prompt(request);

    struct error err;
    if (!request->interrupt_by_message)
        request->observer->send_sigint(request->arg);
    else if (kernel_client_send(request->client, CHANNEL_CONTROL, "interrupt_request",
                                (struct message){0}, request->interrupt_id, &err))
        request->awaits_interrupt_reply = true;
    start_repeat_timer(request);
}

static void on_repeat_timer(evutil_socket_t fd, short what, void *arg)
{
    struct request *request = arg;
    send_interrupt(request);

    /* During an await, ipykernel acts on an interrupt only once a message wakes its event loop. */
    char id[MESSAGE_ID_SIZE];
    send_on_shell(request, "kernel_info_request", (struct message){0}, id);
}

static void on_kill_timer(evutil_socket_t fd, short what, void *arg)
{
    struct request *request = arg;
    if (is_executing(request))
        set_interrupt_state(request, INTERRUPT_IGNORED);
}

void request_interrupt(struct request *request)
{
    if (!request_is_active(request) || request->interrupt_state != INTERRUPT_NONE)
        return;
    set_interrupt_state(request, INTERRUPT_REQUESTED);
    request_advance_output(request, OUTPUT_ENDING);

    /*
     * A request that has not started is interrupted when it starts. The timer covers the case where
     * background work in the kernel keeps the request from starting at all.
     */
    if (request->state == REQUEST_SENT || request->state == REQUEST_REPLIED_EARLY)
        start_repeat_timer(request);
    else
        send_interrupt(request);
}

/* Receiving. */

static void finish(struct request *request)
{
    apply_event(request, EVENT_FINISH);
    set_interrupt_state(request, INTERRUPT_NONE);
    forget_prompt(request);
    evtimer_del(request->silence_timer);
    buffer_clear(&request->forwarded_id);
    request->has_no_reply = false;
    request->flow = (struct output_flow){0};
    apply_flow(request);

    AUTO(buffer_free) struct buffer reply = request->reply;
    request->reply = (struct buffer){0};
    request->observer->finished(request->arg, (struct span){reply.data, reply.size});
}

static void on_silence_timer(evutil_socket_t fd, short what, void *arg)
{
    finish(arg);
}

static void receive_on_iopub(struct request *request, const struct message *message)
{
    bool is_first_message = apply_event(request, EVENT_IOPUB_MESSAGE);
    if (is_first_message && request->interrupt_state != INTERRUPT_NONE)
        send_interrupt(request);
    output_flow_count(&request->flow, message->content.size);
    apply_flow(request);

    if (!scan_is(message_type(message), "status"))
        request->observer->output(request->arg, message);
    else if (scan_is(scan_member(message->content, "execution_state"), "idle"))
        apply_event(request, EVENT_IDLE_STATUS);
    if (request->has_no_reply && request->state == REQUEST_AWAITING_REPLY)
        apply_event(request, EVENT_REPLY);
}

void request_receive(struct request *request, enum channel_name channel,
                     const struct message *message)
{
    const char *id =
        request->forwarded_id.size > 0 ? buffer_text(&request->forwarded_id) : request->id;
    if (channel == CHANNEL_CONTROL)
        id = request->interrupt_id;
    if (!request_is_active(request) || !message_has_parent(message, id))
        return;

    /* Output after the idle status must not extend the wait: its thread may never stop printing. */
    bool was_idle = request->state == REQUEST_AWAITING_REPLY || request->state == REQUEST_COMPLETE;
    bool is_background_output = channel == CHANNEL_IOPUB && was_idle;

    if (channel == CHANNEL_CONTROL) {
        request->awaits_interrupt_reply = false;
    } else if (channel == CHANNEL_IOPUB) {
        receive_on_iopub(request, message);
    } else if (channel == CHANNEL_STDIN) {
        buffer_clear(&request->input_request_header);
        buffer_add(&request->input_request_header, message->header.data, message->header.size);
        request->observer->input_requested(request->arg, message->content);
    } else {
        bool is_first_reply = apply_event(request, EVENT_REPLY);
        if (is_first_reply)
            buffer_add(&request->reply, message->content.data, message->content.size);
        request_advance_output(request, OUTPUT_ENDING);
    }

    /* Until the interrupt_reply has arrived, the interrupt could still hit the next request. */
    if (request->state == REQUEST_COMPLETE && !request->awaits_interrupt_reply)
        finish(request);
    else if (!is_executing(request) && !is_background_output)
        restart_silence_timer(request);
}

/* Creating and freeing. */

struct request *request_new(const struct supervisor *supervisor, struct kernel_client *client,
                            bool interrupt_by_message, const struct request_observer *observer,
                            void *arg)
{
    struct event_base *base = supervisor->base;
    struct request *request = NEW(struct request);
    *request = (struct request){
        .client = client,
        .interrupt_by_message = interrupt_by_message,
        .interrupt_grace_ms = supervisor->settings.interrupt_grace_ms,
        .observer = observer,
        .arg = arg,
        .silence_timer = timer_new(base, on_silence_timer, request),
        .repeat_timer = timer_new(base, on_repeat_timer, request),
        .kill_timer = timer_new(base, on_kill_timer, request),
    };
    return request;
}

void request_free(struct request *request)
{
    if (request == NULL)
        return;
    event_free(request->silence_timer);
    event_free(request->repeat_timer);
    event_free(request->kill_timer);
    buffer_free(&request->forwarded_id);
    buffer_free(&request->reply);
    buffer_free(&request->input_request_header);
    free(request);
}
