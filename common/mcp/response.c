/* Writes the responses of an exchange. */
#include "common/mcp/internal.h"
#include "protocol/emit.h"
#include "support/memory.h"

void response_release(struct mcp_exchange *exchange)
{
    if (--exchange->pending_count > 0)
        return;
    AUTO(buffer_free) struct buffer json = {0};
    bool is_batch = json_is_array(exchange->document) && exchange->http_status == HTTP_STATUS_OK;
    if (exchange->responses.size > 0)
        buffer_printf(&json, is_batch ? "[%s]" : "%s", buffer_text(&exchange->responses));
    const struct mcp_answer answer = {
        .json = buffer_span(&json),
        .http_status = json.size > 0 ? exchange->http_status : HTTP_STATUS_ACCEPTED,
        .session_id = exchange->is_session_new ? exchange->session_id : NULL,
    };
    if (exchange->observer != NULL)
        exchange->observer->done(exchange->arg, &answer);
    json_decref(exchange->document);
    buffer_free(&exchange->responses);
    free(exchange->session_id);
    free(exchange);
}

bool jsonrpc_is_id(const json_t *value)
{
    return json_is_string(value) || json_is_integer(value);
}

void jsonrpc_emit_id_member(struct buffer *out, const char *name, const json_t *id)
{
    AUTO(freep)
    char *text =
        jsonrpc_is_id(id) ? memory_check(json_dumps(id, JSON_ENCODE_ANY)) : text_copy("null");
    emit_value_member(out, name, span_of(text));
}

/* Opens a response, and in it the object `member`. `message` may be NULL. */
static struct buffer *begin_response(struct mcp_exchange *exchange, const json_t *message,
                                     const char *member)
{
    struct buffer *out = &exchange->responses;
    if (out->size > 0)
        buffer_add_text(out, ",");
    emit_begin_object(out);
    emit_text_member(out, "jsonrpc", "2.0");
    jsonrpc_emit_id_member(out, "id", json_object_get(message, "id"));
    emit_key(out, member);
    emit_begin_object(out);
    return out;
}

void response_end(struct buffer *out)
{
    emit_end_object(out);
    emit_end_object(out);
}

struct buffer *response_begin_result(struct mcp_exchange *exchange, const json_t *message)
{
    struct buffer *out = begin_response(exchange, message, "result");
    if (exchange->is_new_era) {
        emit_text_member(out, "resultType", "complete");
        emit_value_member(out, "_meta",
                          span_of("{\"" MCP_META("serverInfo") "\":" SERVER_INFO "}"));
    }
    return out;
}

void response_add_error(struct mcp_exchange *exchange, const json_t *message, int http_status,
                        struct mcp_fault fault)
{
    /* One bad message in a batch does not spoil the others. */
    if (message == NULL || message == exchange->document)
        exchange->http_status = http_status;
    struct buffer *out = begin_response(exchange, message, "error");
    emit_integer_member(out, "code", fault.code);
    emit_text_member(out, "message", fault.message);
    if (fault.code == MCP_UNSUPPORTED_VERSION) {
        emit_key(out, "data");
        emit_begin_object(out);
        emit_value_member(out, "supported", span_of("[\"" MCP_NEW_REVISION "\"]"));
        jsonrpc_emit_id_member(out, "requested", mcp_meta(message, MCP_META("protocolVersion")));
        emit_end_object(out);
    }
    response_end(out);
}
