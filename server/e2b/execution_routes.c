#include "server/e2b/execution_routes.h"

#include "common/http/reply.h"
#include "protocol/document.h"
#include "protocol/e2b/events_url.h"
#include "protocol/e2b/names.h"
#include "protocol/emit.h"
#include "server/contexts/tools.h"
#include "server/e2b/bodies.h"
#include "server/e2b/event_stream.h"
#include "server/e2b/intake.h"
#include "server/e2b/views.h"
#include "support/memory.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>

/* Returns NULL if the execution's events are not kept. The caller frees the URL. */
static char *make_events_url(const struct http_request *request, const struct execution *execution)
{
    if (execution->broadcast == NULL)
        return NULL;
    if (request->server_token == NULL)
        return events_url_format(execution->id, http_header(request, EVENTS_URL_KEY_HEADER),
                                 http_header(request, E2B_SANDBOX_ID_HEADER));
    AUTO(freep) char *key = events_url_key(request->server_token);
    return events_url_format(execution->id, key, NULL);
}

static struct event_sink *open_stream(struct http_request *request,
                                      const struct execution *execution,
                                      enum event_stream_type type)
{
    http_set_header(request, EXECUTION_ID_HEADER, "%s", execution->id);
    AUTO(freep) char *url = make_events_url(request, execution);
    if (url != NULL)
        http_set_header(request, EVENTS_URL_HEADER, "%s", url);
    return event_stream_open(request, type);
}

/* Running a cell. */

static bool read_cell(struct intake *intake, struct error *err)
{
    const struct context_quotas *quotas = &registry_settings(intake->registry)->quotas;
    const struct http_request *request = intake->request;
    json_t *body = intake->body;
    intake->cell.timeout_ms = quotas->timeout_ms;
    intake->cell.tool_timeout_ms = quotas->tool_timeout_ms;
    return document_optional_text(body, "context_id", &intake->context_id, err) &&
           document_optional_text(body, "language", &intake->language, err) &&
           body_read_cell(body, &intake->cell, err) &&
           body_read_execution(body, http_header(request, "Idempotency-Key"), &intake->execution,
                               err) &&
           body_read_tools(request->body, body, &intake->tools, err) &&
           body_read_globals(request->body, body, &intake->globals, &intake->cell.globals, err);
}

static bool submit_cell(struct intake *intake, struct error *err)
{
    struct http_request *request = intake->request;
    struct executions *table = registry_executions(intake->registry);
    struct execution *execution;
    if (!executions_find_original(table, &intake->execution, &execution, err))
        return false;
    if (execution != NULL) {
        broadcast_add_reader(execution->broadcast,
                             open_stream(request, execution, EVENT_STREAM_JSON_LINES), 0);
        return true;
    }

    struct context *context;
    if (!intake_find_context(intake->registry, intake->context_id, intake->language, &context,
                             err) ||
        !tools_check_language(intake->tools, context_language(context), err) ||
        !tools_check_globals_language(intake->globals, context_language(context), err) ||
        !context_check_queue_limit(context, err))
        return false;
    intake->cell.tools = intake->tools;
    intake->cell.request_id = request->request_id;
    intake->cell.access_token = http_header(request, E2B_ACCESS_TOKEN_HEADER);
    execution = executions_add(table, context, &intake->execution);
    enum event_stream_type type =
        execution->broadcast != NULL ? EVENT_STREAM_JSON_LINES : EVENT_STREAM_DIRECT;
    execution_submit(execution, context, intake->cell, open_stream(request, execution, type));
    return true;
}

bool execution_routes_post_execute(void *registry, struct http_request *request, struct error *err)
{
    static const struct intake_route route = {
        .read = read_cell, .handle = submit_cell, .has_context_in_body = true};
    return intake_start(registry, request, &route, err);
}

/* Listing and controlling. */

static bool find_execution(const struct registry *registry, const struct http_request *request,
                           struct execution **execution, struct error *err)
{
    return executions_find(registry_executions(registry), request->id, execution, err);
}

bool execution_routes_get_all(void *registry, struct http_request *request, struct error *err)
{
    const struct executions *table = registry_executions(registry);
    struct buffer json = {0};
    emit_begin_array(&json);
    for (const struct execution *each = NULL; (each = executions_next(table, each)) != NULL;) {
        AUTO(freep) char *url = make_events_url(request, each);
        emit_item(&json);
        view_execution(&json, each, url, false);
    }
    emit_end_array(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

bool execution_routes_get_one(void *registry, struct http_request *request, struct error *err)
{
    struct execution *execution;
    if (!find_execution(registry, request, &execution, err))
        return false;
    AUTO(freep) char *url = make_events_url(request, execution);
    struct buffer json = {0};
    view_execution(&json, execution, url, true);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}

static bool act_on_execution(void (*act)(struct execution *execution),
                             const struct registry *registry, struct http_request *request,
                             struct error *err)
{
    struct execution *execution;
    if (!find_execution(registry, request, &execution, err))
        return false;
    act(execution);
    http_reply_json(request, span_of("null"));
    return true;
}

bool execution_routes_post_interrupt(void *registry, struct http_request *request,
                                     struct error *err)
{
    return act_on_execution(execution_interrupt, registry, request, err);
}

bool execution_routes_delete(void *registry, struct http_request *request, struct error *err)
{
    return act_on_execution(execution_delete, registry, request, err);
}

bool execution_routes_post_tool_result(void *registry, struct http_request *request,
                                       struct error *err)
{
    struct execution *execution;
    AUTO(buffer_free) struct buffer call_id = {0};
    struct tool_result result;
    if (!find_execution(registry, request, &execution, err) ||
        !body_read_tool_result(request->body, &call_id, &result, err))
        return false;
    if (execution->cell == NULL)
        return error_set(err, ERROR_CONFLICT, "The cell has ended (%s), so its calls are closed",
                         execution->outcome);
    struct tool_calls *calls = cell_tool_calls(execution->cell);
    if (calls == NULL)
        return error_set(err, ERROR_NOT_FOUND, "The cell has made no call %.200s", result.call_id);
    if (!tool_calls_answer(calls, &result, err))
        return false;
    http_reply_json(request, span_of("null"));
    return true;
}

/* Reading the events. */

/*
 * EventSource repeats its first URL when it reconnects, so its header counts before `after`.
 * `after` is -1 if it was not given.
 */
static bool read_position(const struct http_request *request, const struct event_log *log,
                          long after, long *seq, struct error *err)
{
    const char *last_event_id = http_header(request, "Last-Event-ID");
    *seq = after;
    if (last_event_id != NULL && last_event_id[0] != '\0') {
        if (last_event_id[strspn(last_event_id, "0123456789")] != '\0')
            return error_set(err, ERROR_INVALID, "Last-Event-ID must be an event's seq");
        *seq = strtol(last_event_id, NULL, 10);
    } else if (*seq >= 0 && *seq < log->dropped_seq) {
        return error_set(err, ERROR_GONE,
                         "The events up to %" PRId64
                         " are no longer kept (--max-kept-mb); leave out `after` to get the rest",
                         log->dropped_seq);
    }
    if (*seq > log->last_seq)
        return error_set(err, ERROR_INVALID, "There is no event %ld; the last is %" PRId64, *seq,
                         log->last_seq);
    *seq = MAX(*seq, 0);
    return true;
}

bool execution_routes_get_events(void *registry, struct http_request *request, struct error *err)
{
    struct execution *execution;
    long after = -1;
    if (!http_number_parameter(request, "after", 0, LONG_MAX, &after, err) ||
        !find_execution(registry, request, &execution, err))
        return false;
    if (execution->broadcast == NULL)
        return error_set(
            err, ERROR_GONE,
            "This execution's events were not kept; run the cell with \"detach\": true");
    const struct event_log *log = broadcast_log(execution->broadcast);
    long seq;
    if (!read_position(request, log, after, &seq, err))
        return false;

    const char *accept = http_header(request, "Accept");
    bool is_sse = accept != NULL && strcasestr(accept, "text/event-stream") != NULL;
    if (is_sse && execution->cell == NULL && seq == log->last_seq) {
        http_reply_no_content(request); /* this stops EventSource from reconnecting */
        return true;
    }
    enum event_stream_type type = is_sse ? EVENT_STREAM_SSE : EVENT_STREAM_JSON_LINES;
    broadcast_add_reader(execution->broadcast, open_stream(request, execution, type), seq);
    return true;
}

bool execution_routes_authorize(const struct http_request *request, const char *token,
                                struct error *err)
{
    return events_url_check(request->id, request->query, token, err);
}
