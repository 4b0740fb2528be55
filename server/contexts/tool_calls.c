#include "server/contexts/tool_calls.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "protocol/tool_protocol.h"
#include "server/contexts/events.h"
#include "server/contexts/tool_socket.h"
#include "server/contexts/tools.h"
#include "support/system.h"
#include "support/timer.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/queue.h>

#define CALL_ID_PREFIX "call-"

enum {
    MAX_OPEN_CALLS = 10000,
    MAX_OPEN_MB = 64, /* of the open calls' arguments together */

    /*
     * Calls fail this long after an interrupt. That gives the interrupt time to reach the cell
     * first, so that the cell ends with its usual error.
     */
    INTERRUPT_DELAY_MS = 250,
};

struct call {
    int64_t id; /* counts the cell's calls from 1 */
    struct tool_connection *connection;
    int64_t number; /* the caller's own, on that connection */
    struct buffer event;
    int64_t made_at_ms;
    TAILQ_ENTRY(call) link;
};

enum calls_state {
    CALLS_ACTIVE,
    CALLS_INTERRUPTING, /* waiting for INTERRUPT_DELAY_MS */
    CALLS_INTERRUPTED,
};

struct tool_calls {
    struct tool_calls_options options;
    struct tool_socket *socket;
    enum calls_state state;
    TAILQ_HEAD(, call) open; /* oldest first */
    int open_count;
    size_t open_size;
    int64_t last_id;
    struct event *timer; /* for the oldest call's timeout, or for the end of CALLS_INTERRUPTING */
};

/* Closing calls. */

static void call_free(struct call *call)
{
    buffer_free(&call->event);
    free(call);
}

static void close_call(struct tool_calls *calls, struct call *call)
{
    TAILQ_REMOVE(&calls->open, call, link);
    calls->open_size -= call->event.size;
    call_free(call);
    if (--calls->open_count == 0)
        calls->options.observer->waiting_changed(calls->options.arg, false);
}

/* `name` and `message` are JSON strings. */
static void send_error(struct tool_connection *connection, int64_t number, struct span name,
                       struct span message)
{
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    emit_key(&json, "error");
    emit_begin_object(&json);
    emit_value_member(&json, "name", name);
    emit_value_member(&json, "message", message);
    emit_end_object(&json);
    emit_end_object(&json);
    tool_connection_send(connection, number, buffer_span(&json));
}

/* Sends an error of the server's own, whose name follows from its kind. */
static void send_failure(struct tool_connection *connection, int64_t number,
                         const struct error *err)
{
    static const char *const names[ERROR_KIND_COUNT] = {
        [ERROR_MALFORMED] = "\"InvalidCall\"",       [ERROR_NOT_FOUND] = "\"ToolUnavailable\"",
        [ERROR_TOO_LARGE] = "\"ToolLimitExceeded\"", [ERROR_TIMEOUT] = "\"ToolTimeout\"",
        [ERROR_CONFLICT] = "\"Interrupted\"",
    };
    AUTO(buffer_free) struct buffer message = {0};
    emit_string(&message, span_of(err->text));
    send_error(connection, number, span_of(names[err->kind]), buffer_span(&message));
}

static bool check_not_interrupted(const struct tool_calls *calls, struct error *err)
{
    if (calls->state != CALLS_ACTIVE)
        return error_set(err, ERROR_CONFLICT, "The cell was interrupted");
    return true;
}

/*
 * Fails the calls that were made at or before `until_ms`. Returns the oldest of the rest, or NULL.
 */
static const struct call *fail_calls(struct tool_calls *calls, int64_t until_ms,
                                     const struct error *err)
{
    struct call *call = TAILQ_FIRST(&calls->open);
    while (call != NULL && call->made_at_ms <= until_ms) {
        struct call *next = TAILQ_NEXT(call, link);
        send_failure(call->connection, call->number, err);
        close_call(calls, call);
        call = next;
    }
    return call;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct tool_calls *calls = arg;
    struct error err;
    if (!check_not_interrupted(calls, &err)) {
        calls->state = CALLS_INTERRUPTED;
        fail_calls(calls, INT64_MAX, &err);
        tool_socket_set_paused(calls->socket, false);
        return;
    }
    int timeout_ms = calls->options.timeout_ms;
    int64_t until_ms = system_monotonic_ms() - timeout_ms;
    error_set(&err, ERROR_TIMEOUT, "The tool gave no answer in %d ms (tool_timeout_ms)",
              timeout_ms);
    const struct call *oldest = fail_calls(calls, until_ms, &err);
    if (oldest != NULL)
        timer_start(calls->timer, oldest->made_at_ms - until_ms);
}

/* What the cell sends. */

static bool check_call(const struct tool_calls *calls, struct span json, struct error *err)
{
    if (json.size == 0)
        return error_set(err, ERROR_TOO_LARGE, "The arguments are over %d MiB as JSON",
                         TOOL_MAX_VALUE_MB);
    if (!scan_check(&json) || scan_type(scan_member(json, "args")) != SCAN_ARRAY ||
        scan_type(scan_member(json, "kwargs")) != SCAN_OBJECT)
        return error_set(err, ERROR_MALFORMED, "The call is not JSON of the right shape");
    AUTO(buffer_free) struct buffer name = {0};
    scan_decode(scan_member(json, "name"), &name);
    if (json_object_getn(calls->options.tools, buffer_text(&name), name.size) == NULL)
        return error_set(err, ERROR_NOT_FOUND, "The running cell has no tool %.200s",
                         buffer_text(&name));
    if (calls->open_count >= MAX_OPEN_CALLS || calls->open_size + json.size > (size_t)MAX_OPEN_MB
                                                                                  << 20)
        return error_set(err, ERROR_TOO_LARGE,
                         "A cell may have %d calls open, with %d MiB of arguments", MAX_OPEN_CALLS,
                         MAX_OPEN_MB);
    return check_not_interrupted(calls, err);
}

static void open_call(struct tool_calls *calls, struct tool_connection *connection, int64_t number,
                      struct span json)
{
    struct call *call = NEW(struct call);
    *call = (struct call){.id = ++calls->last_id,
                          .connection = connection,
                          .number = number,
                          .made_at_ms = system_monotonic_ms()};
    AUTO(freep) char *call_id = text_format(CALL_ID_PREFIX "%" PRId64, call->id);
    events_add_tool_call(&call->event, call_id, json);
    TAILQ_INSERT_TAIL(&calls->open, call, link);
    calls->open_size += call->event.size;

    const struct tool_calls_options *options = &calls->options;
    if (options->timeout_ms > 0 && !evtimer_pending(calls->timer, NULL))
        timer_start(calls->timer, options->timeout_ms);
    if (++calls->open_count == 1)
        options->observer->waiting_changed(options->arg, true);
    options->observer->called(options->arg, buffer_span(&call->event));
}

static void cancel_call(struct tool_calls *calls, const struct tool_connection *connection,
                        int64_t number)
{
    struct call *call = TAILQ_FIRST(&calls->open);
    while (call != NULL && (call->connection != connection || call->number != number))
        call = TAILQ_NEXT(call, link);
    if (call != NULL)
        close_call(calls, call);
}

static void on_received(void *calls, struct tool_connection *connection, int64_t number,
                        struct span json)
{
    struct error err;
    json = span_trim(json);
    if (span_equals(json, span_of("null")))
        cancel_call(calls, connection, number);
    else if (check_call(calls, json, &err))
        open_call(calls, connection, number, json);
    else
        send_failure(connection, number, &err);
}

static void on_closed(void *arg, struct tool_connection *connection)
{
    struct tool_calls *calls = arg;
    for (struct call *call = TAILQ_FIRST(&calls->open), *next; call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->connection == connection)
            close_call(calls, call);
    }
}

/* What the client sends. */

static bool find_open_call(const struct tool_calls *calls, const char *call_id, struct call **call,
                           struct error *err)
{
    int64_t id = 0;
    if (text_starts_with(call_id, CALL_ID_PREFIX))
        id = strtoll(call_id + strlen(CALL_ID_PREFIX), NULL, 10);
    AUTO(freep) char *canonical_id = text_format(CALL_ID_PREFIX "%" PRId64, id);
    if (id < 1 || id > calls->last_id || strcmp(call_id, canonical_id) != 0)
        return error_set(err, ERROR_NOT_FOUND, "The cell has made no call %.200s", call_id);
    TAILQ_FOREACH(*call, &calls->open, link)
        if ((*call)->id == id)
            return true;
    return error_set(err, ERROR_CONFLICT,
                     "%s is closed: it was answered already, timed out, or was cancelled", call_id);
}

bool tool_calls_answer(struct tool_calls *calls, const struct tool_result *result,
                       struct error *err)
{
    struct call *call;
    if (!check_not_interrupted(calls, err) || !find_open_call(calls, result->call_id, &call, err))
        return false;
    bool is_error = result->error_message.size > 0;
    size_t size =
        is_error ? result->error_name.size + result->error_message.size : result->value.size;
    if (size > (size_t)TOOL_MAX_VALUE_MB << 20)
        return error_set(err, ERROR_TOO_LARGE, "The answer is over %d MiB as JSON",
                         TOOL_MAX_VALUE_MB);

    if (is_error) {
        struct span name = result->error_name.size > 0 ? result->error_name : span_of("null");
        send_error(call->connection, call->number, name, result->error_message);
    } else {
        AUTO(buffer_free) struct buffer json = {0};
        emit_begin_object(&json);
        emit_value_member(&json, "value", result->value);
        emit_end_object(&json);
        tool_connection_send(call->connection, call->number, buffer_span(&json));
    }
    close_call(calls, call);
    return true;
}

/* The calls as a whole. */

bool tool_calls_new(struct tool_calls_options options, struct tool_calls **out, struct error *err)
{
    static const struct tool_socket_observer observer = {.received = on_received,
                                                         .closed = on_closed};
    struct tool_calls *calls = NEW(struct tool_calls);
    if (!tool_socket_open(options.supervisor, &observer, calls, &calls->socket, err)) {
        free(calls);
        return false;
    }
    calls->options = options;
    calls->timer = timer_new(options.supervisor->base, on_timer, calls);
    TAILQ_INIT(&calls->open);
    *out = calls;
    return true;
}

void tool_calls_free(struct tool_calls *calls)
{
    if (calls == NULL)
        return;
    for (struct call *call = TAILQ_FIRST(&calls->open), *next; call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        call_free(call);
    }
    tool_socket_free(calls->socket);
    event_free(calls->timer);
    free(calls);
}

void tool_calls_emit_metadata(const struct tool_calls *calls, struct buffer *out)
{
    emit_begin_object(out);
    emit_text_member(out, "socket", tool_socket_path(calls->socket));
    emit_key(out, "tools");
    tools_emit(out, calls->options.tools);
    emit_end_object(out);
}

void tool_calls_emit_open(const struct tool_calls *calls, struct buffer *out)
{
    emit_begin_array(out);
    const struct call *call =
        calls != NULL && calls->state == CALLS_ACTIVE ? TAILQ_FIRST(&calls->open) : NULL;
    for (; call != NULL; call = TAILQ_NEXT(call, link)) {
        emit_item(out);
        buffer_add(out, call->event.data, call->event.size - strlen("\n"));
    }
    emit_end_array(out);
}

void tool_calls_set_paused(struct tool_calls *calls, bool is_paused)
{
    if (calls->state == CALLS_ACTIVE)
        tool_socket_set_paused(calls->socket, is_paused);
}

void tool_calls_interrupt(struct tool_calls *calls)
{
    if (calls->state != CALLS_ACTIVE)
        return;
    calls->state = CALLS_INTERRUPTING;
    tool_socket_set_paused(calls->socket, true);
    timer_start(calls->timer, INTERRUPT_DELAY_MS);
}
