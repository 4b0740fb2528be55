#include "server/workspace/command.h"

#include "common/http/reply.h"
#include "protocol/emit.h"
#include "server/workspace/rpc_stream.h"
#include "support/timer.h"

#include <signal.h>

enum {
    KEEP_FINISHED_MS = 30000
};

/* A Start or Connect call that receives a command's events. */
struct subscriber {
    struct command *command;
    struct rpc_stream *stream;
    LIST_ENTRY(subscriber) link;
};

/* A SendSignal call that waits for its signal to be sent. */
struct signal_call {
    struct http_request *request;
    LIST_ENTRY(signal_call) link;
};

/* Events. Each message has the form {"event":{KIND:{...}}}. */

/* Opens a message, up to and including the brace of the innermost object. */
static void begin_event(struct buffer *json, const char *kind)
{
    emit_begin_object(json);
    emit_key(json, "event");
    emit_begin_object(json);
    emit_key(json, kind);
    emit_begin_object(json);
}

/* Closes the three objects that begin_event opened. */
static void end_event(struct buffer *json)
{
    emit_end_object(json);
    emit_end_object(json);
    emit_end_object(json);
}

/* Describes how a process ended, in the wording of Go, as E2B's envd does. The caller frees it. */
static char *describe_exit(struct exit_status exit_status)
{
    if (exit_status.signal == 0)
        return text_format("exit status %d", exit_status.status);
    AUTO(freep) char *signal_name = text_normalize(strsignal(exit_status.signal));
    return text_format("signal: %s", signal_name);
}

static void emit_out_of_memory(struct buffer *json, const struct command *command,
                               const char *exit_description)
{
    AUTO(freep) char *limit = oom_monitor_describe_limit(command->workspace->settings.oom_monitor);
    AUTO(freep)
    char *text = text_format(
        "OutOfMemory: a process of the command ran out of memory (%s), and was killed; %s", limit,
        exit_description);
    emit_text_member(json, "error", text);
}

static void emit_exit_event(struct buffer *json, const struct command *command)
{
    struct exit_status exit_status = command->exit_status;
    bool has_exited_normally = exit_status.signal == 0;
    int exit_code = has_exited_normally ? exit_status.status : -1;
    AUTO(freep) char *description = describe_exit(exit_status);
    begin_event(json, "end");
    emit_integer_member(json, "exitCode", exit_code);
    emit_bool_member(json, "exited", has_exited_normally);
    emit_text_member(json, "status", description);
    if (command->ran_out_of_memory)
        emit_out_of_memory(json, command, description);
    else if (exit_code != 0)
        emit_text_member(json, "error", description);
    end_event(json);
}

/* Subscribers. */

static void broadcast(const struct command *command, struct span message)
{
    const struct subscriber *subscriber;
    LIST_FOREACH(subscriber, &command->subscribers, link)
        rpc_stream_send(subscriber->stream, message);
}

/*
 * Pauses the command's output while any subscriber is behind, and resumes it otherwise. Every
 * stream is asked, because asking is what requests its on_caught_up callback.
 */
static void update_backpressure(struct command *command)
{
    bool is_any_behind = false;
    const struct subscriber *subscriber;
    LIST_FOREACH(subscriber, &command->subscribers, link)
        if (rpc_stream_is_behind(subscriber->stream))
            is_any_behind = true;
    pipes_set_paused(command->pipes, is_any_behind);
}

static void on_subscriber_caught_up(void *arg)
{
    const struct subscriber *subscriber = arg;
    update_backpressure(subscriber->command);
}

static void on_subscriber_closed(void *arg)
{
    AUTO(freep) struct subscriber *subscriber = arg;
    LIST_REMOVE(subscriber, link);
    update_backpressure(subscriber->command);
}

/* Ends every subscriber's call with `err`, or with success if `err` is NULL. */
static void end_subscribers(struct command *command, const struct error *err)
{
    struct subscriber *subscriber = LIST_FIRST(&command->subscribers);
    while (subscriber != NULL) {
        struct subscriber *next = LIST_NEXT(subscriber, link);
        rpc_stream_end(subscriber->stream, err);
        free(subscriber);
        subscriber = next;
    }
    LIST_INIT(&command->subscribers);
}

/* Sends the end event to every subscriber, and ends their calls. */
static void report_exit(struct command *command)
{
    AUTO(buffer_free) struct buffer json = {0};
    emit_exit_event(&json, command);
    broadcast(command, buffer_span(&json));
    end_subscribers(command, NULL);
}

void command_subscribe(struct command *command, struct http_request *request)
{
    static const struct rpc_stream_type stream_type = {
        .keepalive_message = "{\"event\":{\"keepalive\":{}}}",
        .on_closed = on_subscriber_closed,
        .on_caught_up = on_subscriber_caught_up,
    };
    struct event_base *base = command->workspace->settings.base;
    struct subscriber *subscriber = NEW(struct subscriber);
    subscriber->command = command;
    subscriber->stream = rpc_stream_open(base, request, &stream_type, subscriber);
    LIST_INSERT_HEAD(&command->subscribers, subscriber, link);

    AUTO(buffer_free) struct buffer json = {0};
    begin_event(&json, "start");
    emit_integer_member(&json, "pid", command->pid);
    end_event(&json);
    rpc_stream_send(subscriber->stream, buffer_span(&json));
    if (command_is_finished(command))
        report_exit(command);
}

static void on_output(void *arg, const char *stream_name, struct span bytes)
{
    struct command *command = arg;
    if (LIST_EMPTY(&command->subscribers))
        return;
    AUTO(buffer_free) struct buffer json = {0};
    begin_event(&json, "data");
    emit_key(&json, stream_name);
    emit_base64(&json, bytes);
    end_event(&json);
    broadcast(command, buffer_span(&json));
    update_backpressure(command);
}

/* States. */

static void command_free(struct command *command)
{
    oom_watch_stop(&command->oom_watch);
    process_tree_free(command->tree);
    pipes_free(command->pipes);
    event_free(command->timer);
    json_decref(command->start_message);
    free(command);
}

bool command_is_finished(const struct command *command)
{
    return command->state == COMMAND_FINISHED;
}

/* Changes the command's state, and does what entering the new state requires. */
static void set_state(struct command *command, enum command_state state)
{
    command->state = state;
    if (state == COMMAND_FINISHED) {
        pipes_drain(command->pipes);
        pipes_free(command->pipes);
        command->pipes = NULL;
        process_tree_free(command->tree);
        command->tree = NULL;
        report_exit(command);
        timer_start(command->timer, KEEP_FINISHED_MS);
    }
}

/* Finishes the command if its process has exited and there is nothing more to wait for. */
static void finish_if_ready(struct command *command)
{
    bool is_ready = false;
    if (command->state == COMMAND_AWAITING_EOF)
        is_ready = pipes_is_terminal(command->pipes) || pipes_output_has_ended(command->pipes);
    else if (command->state == COMMAND_AWAITING_SIGNALS)
        is_ready = !process_tree_is_signalling(command->tree);
    if (is_ready)
        set_state(command, COMMAND_FINISHED);
}

static void on_output_ended(void *command)
{
    finish_if_ready(command);
}

static void answer_signal_calls(struct command *command)
{
    struct signal_call *call = LIST_FIRST(&command->signal_calls);
    while (call != NULL) {
        struct signal_call *next = LIST_NEXT(call, link);
        http_reply_json(call->request, span_of("{}"));
        free(call);
        call = next;
    }
    LIST_INIT(&command->signal_calls);
}

/* Finds out whether the command lost a process to the OOM killer. Call it when the process exits.
 */
static void end_oom_watch(struct command *command)
{
    if (command->state == COMMAND_SIGNALLED && command->exit_status.signal != 0) {
        oom_watch_stop(&command->oom_watch); /* a client or the timeout has ended the command */
        return;
    }
    oom_watch_end(&command->oom_watch, command->exit_status);
    command->ran_out_of_memory = oom_watch_take_kill(&command->oom_watch);
}

/* Acts on the exit of the process, and on the end of the sending of signals. */
static void on_tree_changed(void *arg)
{
    struct command *command = arg;
    bool has_exited = process_tree_has_exited(command->tree, &command->exit_status);
    bool is_signalling = process_tree_is_signalling(command->tree);
    if (has_exited && (command->state == COMMAND_RUNNING || command->state == COMMAND_SIGNALLED))
        end_oom_watch(command);
    if (has_exited && command->state == COMMAND_RUNNING)
        set_state(command, COMMAND_AWAITING_EOF);
    else if (has_exited && command->state == COMMAND_SIGNALLED)
        set_state(command, COMMAND_AWAITING_SIGNALS);
    finish_if_ready(command);
    if (!is_signalling)
        answer_signal_calls(command);
}

/* Kills a command that has timed out, or frees a finished one that has been kept long enough. */
static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct command *command = arg;
    if (command_is_finished(command)) {
        LIST_REMOVE(command, link);
        command_free(command);
    } else {
        command_signal(command, SIGKILL, NULL);
    }
}

void command_close_all(struct workspace *workspace, const struct error *reason)
{
    struct command *command = LIST_FIRST(&workspace->commands);
    while (command != NULL) {
        struct command *next = LIST_NEXT(command, link);
        end_subscribers(command, reason);
        if (!command_is_finished(command))
            process_tree_signal(command->tree, SIGKILL);
        answer_signal_calls(command);
        command_free(command);
        command = next;
    }
    LIST_INIT(&workspace->commands);
}

void command_signal(struct command *command, int signal_number, struct http_request *request)
{
    if (request != NULL) {
        struct signal_call *call = NEW(struct signal_call);
        call->request = request;
        LIST_INSERT_HEAD(&command->signal_calls, call, link);
    }
    if (command->state == COMMAND_RUNNING)
        set_state(command, COMMAND_SIGNALLED);
    else if (command->state == COMMAND_AWAITING_EOF)
        set_state(command, COMMAND_AWAITING_SIGNALS);
    process_tree_signal(command->tree, signal_number);
    on_tree_changed(command);
}

/* Starting. */

static bool spawn_process(struct command *command, struct pipes_options options,
                          struct spawn_plan plan, struct error *err)
{
    static const struct pipes_callbacks callbacks = {
        .on_output = on_output,
        .on_output_ended = on_output_ended,
    };
    return pipes_spawn(command->workspace->settings.base, options, command->tree, plan, &callbacks,
                       command, &command->pipes, &command->pid, err);
}

bool command_start(struct workspace *workspace, struct http_request *request, json_t *start_message,
                   struct pipes_options options, struct spawn_plan plan, struct error *err)
{
    struct command *command = NEW(struct command);
    *command = (struct command){
        .workspace = workspace,
        .start_message = json_incref(start_message),
        .state = COMMAND_RUNNING,
        .tree = process_tree_new(&workspace->process_trees, on_tree_changed, command),
        .timer = timer_new(workspace->settings.base, on_timer, command),
    };
    plan.is_user_code = true;
    oom_watch_start(&command->oom_watch, workspace->settings.oom_monitor);
    if (!spawn_process(command, options, plan, err)) {
        command_free(command);
        return false;
    }
    command->oom_watch.leader = command->pid;
    oom_watch_set_busy(&command->oom_watch, true);
    LIST_INSERT_HEAD(&workspace->commands, command, link);

    /*
     * Subscribe before starting the timer. The stream's own deadline then fires first, so the
     * client is told of a timeout rather than of a kill.
     */
    command_subscribe(command, request);
    long timeout_ms = rpc_stream_timeout_ms(request);
    if (timeout_ms > 0)
        timer_start(command->timer, timeout_ms);
    return true;
}
