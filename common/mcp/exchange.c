#include "common/mcp/exchange.h"

#include "common/mcp/internal.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "protocol/random.h"
#include "protocol/scan.h"
#include "support/memory.h"

enum {
    MAX_SESSIONS = 10000, /* past this, the least recently used one ends */
    MAX_BATCH_SIZE = 100,
    LIST_TTL_MS = 60 * 60 * 1000,
};

#define STDIO_SESSION "stdio"

/* Sessions. */

bool mcp_server_end_session(struct mcp_server *server, const char *given)
{
    AUTO(freep) char *id = text_copy(given); /* `given` may be the key itself */
    if (json_object_del(server->sessions, id) != 0)
        return false;
    calls_cancel(server, NULL, id, NULL);
    if (server->backend->end_conversation != NULL)
        server->backend->end_conversation(server->self, id);
    return true;
}

static void mark_session_used(struct mcp_server *server, const char *id)
{
    if (server->sessions == NULL)
        server->sessions = memory_check(json_object());
    json_object_del(server->sessions, id);
    json_object_set_new(server->sessions, id, json_null());
    if (json_object_size(server->sessions) > MAX_SESSIONS)
        mcp_server_end_session(server, json_object_iter_key(json_object_iter(server->sessions)));
}

void mcp_server_free(struct mcp_server *server)
{
    while (!LIST_EMPTY(&server->calls))
        calls_cancel(server, LIST_FIRST(&server->calls)->exchange, NULL, NULL);
    json_decref(server->sessions);
    server->sessions = NULL;
}

/* The methods. */

static const json_t *param(const json_t *message, const char *name)
{
    return json_object_get(json_object_get(message, "params"), name);
}

static void add_cache_members(const struct mcp_exchange *exchange, struct buffer *out)
{
    if (!exchange->is_new_era)
        return;
    emit_integer_member(out, "ttlMs", LIST_TTL_MS);
    emit_text_member(out, "cacheScope", "public");
}

static void on_initialize(struct mcp_exchange *exchange, const json_t *message)
{
    if (exchange->session_id == NULL) {
        char id[RANDOM_KEY_SIZE];
        random_key(id);
        exchange->session_id = text_copy(id);
        exchange->is_session_new = true;
        mark_session_used(exchange->server, id);
    }
    const char *wanted = document_text(param(message, "protocolVersion"));
    struct buffer *out = response_begin_result(exchange, message);
    emit_text_member(out, "protocolVersion",
                     mcp_is_old_revision(wanted) ? wanted : MCP_LAST_OLD_REVISION);
    emit_value_member(out, "capabilities", span_of("{\"tools\":{}}"));
    emit_value_member(out, "serverInfo", span_of(SERVER_INFO));
    response_end(out);
}

static void on_ping(struct mcp_exchange *exchange, const json_t *message)
{
    response_end(response_begin_result(exchange, message));
}

static void on_discover(struct mcp_exchange *exchange, const json_t *message)
{
    struct buffer *out = response_begin_result(exchange, message);
    emit_value_member(out, "supportedVersions", span_of("[\"" MCP_NEW_REVISION "\"]"));
    emit_value_member(out, "capabilities", span_of("{\"tools\":{}}"));
    add_cache_members(exchange, out);
    response_end(out);
}

static void on_list(struct mcp_exchange *exchange, const json_t *message)
{
    const struct mcp_server *server = exchange->server;
    struct buffer *out = response_begin_result(exchange, message);
    emit_key(out, "tools");
    mcp_tools_emit(out, server->backend->has_sandboxes);
    add_cache_members(exchange, out);
    response_end(out);
    if (server->backend->prepare != NULL)
        server->backend->prepare(server->self);
}

static void on_call(struct mcp_exchange *exchange, const json_t *message)
{
    struct mcp_server *server = exchange->server;
    const char *name = document_text(param(message, "name"));
    const json_t *arguments = param(message, "arguments");
    enum mcp_tool tool;
    if (name == NULL || !mcp_tool_find(name, &tool) ||
        !(json_is_object(arguments) || arguments == NULL || json_is_null(arguments))) {
        response_add_error(
            exchange, message, HTTP_STATUS_OK,
            (struct mcp_fault){JSONRPC_INVALID_PARAMS,
                               "The tool is unknown, or its arguments are not an object"});
        return;
    }
    struct pending_call *pending = NEW(struct pending_call);
    *pending = (struct pending_call){
        .call.tool = tool,
        .call.arguments = memory_check(json_is_object(arguments) ? json_incref((json_t *)arguments)
                                                                 : json_object()),
        .call.conversation = exchange->session_id != NULL
                                 ? exchange->session_id
                                 : document_text(mcp_meta(message, MCP_CONVERSATION_KEY)),
        .exchange = exchange,
        .message = message,
    };
    LIST_INSERT_HEAD(&server->calls, pending, link);
    exchange->pending_count++;
    struct error err;
    if (mcp_tool_check(tool, pending->call.arguments, server->backend->has_sandboxes, &err))
        server->backend->start(server->self, &pending->call);
    else
        mcp_call_fail(&pending->call, &err);
}

static const struct method {
    const char *name;
    bool is_in_old_era;
    bool is_in_new_era;
    void (*handle)(struct mcp_exchange *exchange, const json_t *message);
} methods[] = {
    {"initialize", true, false, on_initialize},    {"ping", true, false, on_ping},
    {"server/discover", false, true, on_discover}, {"tools/list", true, true, on_list},
    {"tools/call", true, true, on_call},
};

/* Messages. */

static bool has_method(const json_t *message, const char *name)
{
    const char *method = document_text(json_object_get(message, "method"));
    return method != NULL && strcmp(method, name) == 0;
}

static bool is_request_or_notification(const json_t *message)
{
    const char *version = document_text(json_object_get(message, "jsonrpc"));
    const json_t *id = json_object_get(message, "id");
    return version != NULL && strcmp(version, "2.0") == 0 &&
           json_is_string(json_object_get(message, "method")) && (id == NULL || jsonrpc_is_id(id));
}

static void handle_request(struct mcp_exchange *exchange, const json_t *message,
                           const struct http_headers *headers)
{
    struct mcp_fault fault =
        exchange->is_new_era ? mcp_check_new_request(message, headers) : (struct mcp_fault){0};
    if (fault.code != 0) {
        response_add_error(exchange, message, HTTP_STATUS_BAD_REQUEST, fault);
        return;
    }
    for (const struct method *method = methods; method < methods + COUNT_OF(methods); method++) {
        if (has_method(message, method->name) &&
            (exchange->is_new_era ? method->is_in_new_era : method->is_in_old_era)) {
            method->handle(exchange, message);
            return;
        }
    }
    response_add_error(exchange, message,
                       exchange->is_new_era ? HTTP_STATUS_NOT_FOUND : HTTP_STATUS_OK,
                       (struct mcp_fault){JSONRPC_METHOD_NOT_FOUND, "Method not found"});
}

static void handle_message(struct mcp_exchange *exchange, const json_t *message,
                           const struct http_headers *headers)
{
    if (!is_request_or_notification(message))
        response_add_error(
            exchange, message, HTTP_STATUS_BAD_REQUEST,
            (struct mcp_fault){JSONRPC_INVALID_REQUEST, "Not a JSON-RPC 2.0 request"});
    else if (json_object_get(message, "id") != NULL)
        handle_request(exchange, message, headers);
    else if (has_method(message, "notifications/cancelled") &&
             jsonrpc_is_id(param(message, "requestId")))
        calls_cancel(exchange->server, NULL, exchange->session_id, param(message, "requestId"));
}

/* Finds the exchange's session, if it needs one. Otherwise adds an error, and returns false. */
static bool find_session(struct mcp_exchange *exchange, const struct http_headers *headers)
{
    const json_t *document = exchange->document;
    if (headers == NULL) {
        exchange->session_id = text_copy(STDIO_SESSION);
        return true;
    }
    if (exchange->is_new_era || has_method(document, "initialize") ||
        (json_is_object(document) && !is_request_or_notification(document)))
        return true;
    const char *id = http_headers_find(headers, MCP_SESSION_HEADER);
    if (id == NULL || json_object_get(exchange->server->sessions, id) == NULL) {
        response_add_error(exchange, json_is_object(document) ? document : NULL,
                           id == NULL ? HTTP_STATUS_BAD_REQUEST : HTTP_STATUS_NOT_FOUND,
                           (struct mcp_fault){JSONRPC_INVALID_REQUEST, MCP_SESSION_HEADER
                                              " is missing or unknown; send initialize first"});
        return false;
    }
    exchange->session_id = text_copy(id);
    mark_session_used(exchange->server, id);
    return true;
}

static bool is_valid_batch(const json_t *batch, const struct http_headers *headers)
{
    const char *version = headers != NULL ? http_headers_find(headers, MCP_VERSION_HEADER) : NULL;
    return json_array_size(batch) > 0 && json_array_size(batch) <= MAX_BATCH_SIZE &&
           (version == NULL || strcmp(version, MCP_BATCH_REVISION) == 0);
}

static void handle_document(struct mcp_exchange *exchange, const struct http_headers *headers)
{
    const json_t *document = exchange->document;
    if (!json_is_object(document) && !is_valid_batch(document, headers)) {
        response_add_error(
            exchange, NULL, HTTP_STATUS_BAD_REQUEST,
            (struct mcp_fault){JSONRPC_INVALID_REQUEST,
                               "Not a request, or a batch that this revision allows"});
        return;
    }
    exchange->is_new_era = mcp_is_new_era(document, headers);
    if (!find_session(exchange, headers))
        return;
    if (json_is_object(document))
        handle_message(exchange, document, headers);
    for (size_t i = 0; i < json_array_size(document); i++)
        handle_message(exchange, json_array_get(document, i), headers);
}

/*
 * jansson refuses some JSON that clients send, such as half of a surrogate pair. The error then
 * carries the request's id, or else the client would wait for ever.
 */
static void refuse_unparsed(struct mcp_exchange *exchange, struct span text)
{
    struct span id = scan_check(&text) ? scan_member(text, "id") : span_of("");
    exchange->document =
        memory_check(json_pack("{so*}", "id", json_loadb(id.data, id.size, JSON_DECODE_ANY, NULL)));
    response_add_error(exchange, exchange->document, HTTP_STATUS_BAD_REQUEST,
                       (struct mcp_fault){JSONRPC_PARSE_ERROR, "Not JSON, or not valid Unicode"});
}

struct mcp_exchange *mcp_exchange_start(struct mcp_server *server, struct span text,
                                        const struct http_headers *headers,
                                        const struct mcp_exchange_observer *observer, void *arg)
{
    text = span_without_bom(text);
    struct mcp_exchange *exchange = NEW(struct mcp_exchange);
    *exchange = (struct mcp_exchange){
        .server = server,
        .observer = observer,
        .arg = arg,
        .document = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL),
        .http_status = HTTP_STATUS_OK,
        .pending_count = 1,
    };
    if (exchange->document != NULL)
        handle_document(exchange, headers);
    else
        refuse_unparsed(exchange, text);
    bool is_waiting = exchange->pending_count > 1;
    response_release(exchange);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a call still holds the exchange */
    return is_waiting ? exchange : NULL;
}

void mcp_exchange_abandon(struct mcp_exchange *exchange)
{
    exchange->observer = NULL;
    if (exchange->is_new_era)
        calls_cancel(exchange->server, exchange, NULL, NULL);
}
