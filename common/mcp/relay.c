#include "common/mcp/relay.h"

#include "common/mcp/exchange.h"
#include "common/mcp/revisions.h"
#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/memory.h"

enum {
    MAX_MESSAGE_SIZE = 2 * 1024 * 1024
};

struct relay {
    struct mcp_call *call;
    struct http_exchange *exchange;
    struct buffer received; /* a stream's unfinished line, or the whole of a plain JSON reply */
    struct buffer response; /* the JSON-RPC response, if it came in a stream */
    char *note;
};

/* Closing the connection cancels the call at the other end. */
static void relay_free(void *arg)
{
    struct relay *relay = arg;
    http_exchange_free(relay->exchange);
    buffer_free(&relay->received);
    buffer_free(&relay->response);
    free(relay->note);
    free(relay);
}

static void handle_line(struct relay *relay, struct span line)
{
    static const char prefix[] = "data:";
    if (line.size < strlen(prefix) || memcmp(line.data, prefix, strlen(prefix)) != 0)
        return;
    struct span message = {line.data + strlen(prefix), line.size - strlen(prefix)};
    if (!scan_check(&message))
        return;
    if (scan_member(message, "method").size == 0) {
        buffer_clear(&relay->response);
        buffer_add(&relay->response, message.data, message.size);
        return;
    }
    AUTO(buffer_free) struct buffer text = {0};
    scan_decode(scan_member(scan_member(message, "params"), "message"), &text);
    mcp_call_progress(relay->call, buffer_span(&text));
}

static void on_received(void *arg, struct evbuffer *bytes)
{
    struct relay *relay = arg;
    if (relay->received.size > MAX_MESSAGE_SIZE)
        return;
    buffer_add(&relay->received, evbuffer_pullup(bytes, -1), evbuffer_get_length(bytes));
    struct span rest = buffer_span(&relay->received);
    for (struct span line; span_next_line(&rest, &line);)
        handle_line(relay, line);
    buffer_drop(&relay->received, relay->received.size - rest.size);
}

static bool finish_with_result(struct relay *relay, struct span response)
{
    if (!scan_check(&response))
        return false;
    struct span result = scan_member(response, "result");
    if (scan_type(scan_member(result, "content")) != SCAN_ARRAY)
        return false;
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_array(&content);
    struct scan_cursor cursor = scan_items(scan_member(result, "content"));
    for (struct span block; scan_next_item(&cursor, &block);) {
        emit_item(&content);
        emit_value(&content, block);
    }
    if (relay->note != NULL)
        mcp_add_text_block(&content, span_of(relay->note));
    emit_end_array(&content);
    mcp_call_finish(relay->call, buffer_span(&content),
                    scan_bool(scan_member(result, "isError"), false));
    return true;
}

static void on_ended(void *arg, int status, const struct error *cause)
{
    struct relay *relay = arg;
    if (!finish_with_result(
            relay, buffer_span(relay->response.size > 0 ? &relay->response : &relay->received))) {
        struct error err;
        if (cause != NULL)
            error_set(&err, ERROR_SYSTEM,
                      "The interpreter has ended, and its state is lost: %.1000s", cause->text);
        else
            error_set(&err, ERROR_SYSTEM, "The interpreter refused the call: %.1000s (HTTP %d)",
                      buffer_text(&relay->received), status);
        mcp_call_fail(relay->call, &err);
    }
    relay_free(relay);
}

/* The caller frees the text. */
static char *format_request(const struct mcp_call *call)
{
    json_t *arguments = memory_check(json_copy(call->arguments));
    json_object_del(arguments, MCP_SANDBOX_ARGUMENT);
    json_auto_t *request = memory_check(json_pack(
        "{ss si ss s{ss so s{ss s{} si ss*}}}", "jsonrpc", "2.0", "id", 1, "method", "tools/call",
        "params", "name", mcp_tool_name(call->tool), "arguments", arguments, "_meta",
        MCP_META("protocolVersion"), MCP_NEW_REVISION, MCP_META("clientCapabilities"),
        "progressToken", 1, MCP_CONVERSATION_KEY, call->conversation != NULL ? "relayed" : NULL));
    return memory_check(json_dumps(request, JSON_COMPACT));
}

void mcp_relay(struct mcp_call *call, struct mcp_relay_options options)
{
    static const struct http_client_observer observer = {.received = on_received,
                                                         .ended = on_ended};
    AUTO(http_headers_free) struct http_headers headers = {0};
    http_headers_add(&headers, "Accept", span_of("application/json, text/event-stream"));
    http_headers_add(&headers, MCP_VERSION_HEADER, span_of(MCP_NEW_REVISION));
    http_headers_add(&headers, "Mcp-Method", span_of("tools/call"));
    http_headers_add(&headers, "Mcp-Name", span_of(mcp_tool_name(call->tool)));
    if (options.token != NULL) {
        AUTO(freep) char *credentials = text_format("Bearer %s", options.token);
        http_headers_add(&headers, "Authorization", span_of(credentials));
    }
    AUTO(freep) char *body = format_request(call);
    const struct http_client_request request = {
        .method = HTTP_METHOD_POST, .target = "/mcp", .headers = &headers, .body = span_of(body)};

    struct relay *relay = NEW(struct relay);
    relay->call = call;
    text_replace(&relay->note, options.note);
    relay->exchange = http_client_send(options.client, request, &observer, relay);
    call->on_cancel = relay_free;
    call->arg = relay;
}
