#include "common/mcp/call.h"

#include "common/mcp/internal.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "support/memory.h"

static struct pending_call *pending_of(struct mcp_call *call)
{
    return CONTAINER_OF(call, struct pending_call, call);
}

static void end_call(struct pending_call *pending)
{
    struct mcp_exchange *exchange = pending->exchange;
    LIST_REMOVE(pending, link);
    json_decref(pending->call.arguments);
    free(pending);
    response_release(exchange);
}

void calls_cancel(struct mcp_server *server, const struct mcp_exchange *exchange,
                  const char *session_id, const json_t *id)
{
    for (struct pending_call *each = LIST_FIRST(&server->calls), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        const char *own_session_id = each->exchange->session_id;
        bool is_in_session =
            session_id != NULL && own_session_id != NULL && strcmp(session_id, own_session_id) == 0;
        if (each->exchange != exchange &&
            !(is_in_session &&
              (id == NULL || json_equal(id, json_object_get(each->message, "id")))))
            continue;
        if (each->call.on_cancel != NULL)
            each->call.on_cancel(each->call.arg);
        end_call(each);
    }
}

const char *mcp_call_text(const struct mcp_call *call, const char *name)
{
    const char *text = document_text(json_object_get(call->arguments, name));
    return text != NULL && span_trim(span_of(text)).size > 0 ? text : NULL;
}

void mcp_call_progress(struct mcp_call *call, struct span message)
{
    struct pending_call *pending = pending_of(call);
    const struct mcp_exchange *exchange = pending->exchange;
    const json_t *token = mcp_meta(pending->message, "progressToken");
    if (!jsonrpc_is_id(token) || exchange->observer == NULL)
        return;
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_object(&json);
    emit_text_member(&json, "jsonrpc", "2.0");
    emit_text_member(&json, "method", "notifications/progress");
    emit_key(&json, "params");
    emit_begin_object(&json);
    jsonrpc_emit_id_member(&json, "progressToken", token);
    emit_integer_member(&json, "progress", ++pending->progress);
    emit_string_member(&json, "message", message);
    response_end(&json);
    exchange->observer->notify(exchange->arg, buffer_span(&json));
}

void mcp_call_finish(struct mcp_call *call, struct span content, bool is_error)
{
    struct pending_call *pending = pending_of(call);
    struct buffer *out = response_begin_result(pending->exchange, pending->message);
    emit_value_member(out, "content", content);
    emit_bool_member(out, "isError", is_error);
    response_end(out);
    end_call(pending);
}

void mcp_add_text_block(struct buffer *content, struct span text)
{
    emit_item(content);
    emit_begin_object(content);
    emit_text_member(content, "type", "text");
    emit_string_member(content, "text", text);
    emit_end_object(content);
}

void mcp_call_finish_with_text(struct mcp_call *call, struct span text, bool is_error)
{
    AUTO(buffer_free) struct buffer content = {0};
    emit_begin_array(&content);
    mcp_add_text_block(&content, text);
    emit_end_array(&content);
    mcp_call_finish(call, buffer_span(&content), is_error);
}
