#include "common/mcp/http.h"

#include "common/http/reply.h"
#include "common/http/stream.h"
#include "protocol/secret.h"
#include "support/timer.h"

enum {
    KEEPALIVE_MS = 10000,
    KEYED_MAX_BODY_MB = 16, /* the gateway's other routes take less than write_file needs */
};

/*
 * The reply to one POST. It becomes a stream of events if its answer has to wait, and the client
 * accepts that.
 */
struct reply {
    struct http_request *request;
    struct mcp_exchange *exchange;
    struct http_stream *stream; /* may be NULL, as may the timer */
    struct event *keepalive;
};

static void reply_free(struct reply *reply)
{
    if (reply->keepalive != NULL)
        event_free(reply->keepalive);
    free(reply);
}

static void send_event(void *arg, struct span json)
{
    const struct reply *reply = arg;
    if (reply->stream == NULL || json.size == 0)
        return;
    AUTO(buffer_free) struct buffer event = {0};
    buffer_printf(&event, "data: %.*s\n\n", (int)json.size, json.data);
    http_stream_write(reply->stream, buffer_span(&event));
}

static void on_done(void *arg, const struct mcp_answer *answer)
{
    struct reply *reply = arg;
    if (reply->stream != NULL) {
        send_event(reply, answer->json);
        http_stream_end(reply->stream, span_of(""));
    } else {
        if (answer->session_id != NULL)
            http_set_header(reply->request, MCP_SESSION_HEADER, "%s", answer->session_id);
        http_reply(reply->request, answer->http_status, "application/json", answer->json);
    }
    reply_free(reply);
}

static void on_client_left(void *arg)
{
    struct reply *reply = arg;
    mcp_exchange_abandon(reply->exchange);
    if (reply->stream == NULL)
        http_reply_client_left(reply->request);
    reply_free(reply);
}

static void on_keepalive(evutil_socket_t fd, short what, void *arg)
{
    const struct reply *reply = arg;
    http_stream_write(reply->stream, span_of(": keepalive\n\n"));
    timer_start(reply->keepalive, KEEPALIVE_MS);
}

static bool post_message(void *arg, struct http_request *request, struct error *err)
{
    static const struct mcp_exchange_observer observer = {.notify = send_event, .done = on_done};
    struct mcp_http *mcp = arg;
    struct reply *reply = NEW(struct reply);
    reply->request = request;
    struct mcp_exchange *exchange =
        mcp_exchange_start(&mcp->server, request->body, request->headers, &observer, reply);
    if (exchange == NULL)
        return true;

    reply->exchange = exchange;
    const char *accept = http_header(request, "Accept");
    if (accept == NULL || strcasestr(accept, "text/event-stream") == NULL) {
        http_on_client_left(request, on_client_left, reply);
        return true;
    }
    reply->keepalive = timer_new(request->base, on_keepalive, reply);
    timer_start(reply->keepalive, KEEPALIVE_MS);
    reply->stream = http_stream_open(request, "text/event-stream", on_client_left, reply);
    return true;
}

static bool delete_session(void *arg, struct http_request *request, struct error *err)
{
    struct mcp_http *mcp = arg;
    const char *id = http_header(request, MCP_SESSION_HEADER);
    if (id == NULL)
        return error_set(err, ERROR_INVALID, "The header " MCP_SESSION_HEADER " is missing");
    if (!mcp_server_end_session(&mcp->server, id))
        return error_set(err, ERROR_NOT_FOUND, "There is no such session");
    http_reply_text(request, HTTP_STATUS_OK, "");
    return true;
}

static bool check_api_key(void *arg, struct http_request *request, struct error *err)
{
    const struct mcp_http *mcp = arg;
    if (!secret_equals(mcp->api_key, http_credentials(request, "Bearer")) &&
        !secret_equals(mcp->api_key, http_header(request, "X-API-Key")))
        return error_set(err, ERROR_UNAUTHENTICATED,
                         "The API key is missing or wrong. Give it as Authorization: Bearer KEY");
    return true;
}

static bool accepts_origin(void *mcp, const struct http_request *request)
{
    return http_has_own_origin(request);
}

void mcp_http_add_routes(struct http_server *server, struct mcp_http *mcp)
{
    static const struct http_route routes[] = {
        {HTTP_METHOD_POST, "/mcp", post_message},
        {HTTP_METHOD_DELETE, "/mcp", delete_session},
        {0},
    };
    static const struct http_api api = {.routes = routes, .accepts_origin = accepts_origin};
    static const struct http_api keyed_api = {.routes = routes,
                                              .accepts_origin = accepts_origin,
                                              .check_head = check_api_key,
                                              .max_body_mb = KEYED_MAX_BODY_MB};
    http_server_add_api(server, mcp->api_key != NULL ? &keyed_api : &api, mcp);
}
