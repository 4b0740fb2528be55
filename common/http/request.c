#include "common/http/request.h"

#include "common/http/bytes.h"
#include "common/http/connection.h"
#include "support/timer.h"
#include "support/url.h"

/* Fills in the target, the path and the query. A request to a proxy starts with "http://host". */
static void split_target(struct server_request *request)
{
    char *target = buffer_text(&request->head.target);
    *strchrnul(target, '#') = '\0';
    char *scheme_end = target[0] != '/' ? strstr(target, "://") : NULL;
    if (scheme_end != NULL) {
        char *host = scheme_end + strlen("://");
        target = host + strcspn(host, "/?");
    }
    const char *query = strchrnul(target, '?');
    request->view.target = target;
    request->view.path = request->path = memory_check(strndup(target, (size_t)(query - target)));
    request->view.query = *query == '?' ? query + 1 : "";
}

struct server_request *server_request_new(struct event_base *base, struct http_head head)
{
    const char *expectation = http_headers_find(&head.headers, "Expect");
    struct server_request *request = NEW(struct server_request);
    request->head = head;
    request->arrived = memory_check(evbuffer_new());
    request->awaits_continue =
        expectation != NULL && strcasecmp(expectation, "100-continue") == 0 && !head.is_http_1_0;
    request->view = (struct http_request){
        .method = http_method_from_name(head.method_name),
        .method_name = head.method_name,
        .headers = &request->head.headers,
        .body_length = head.body_length,
        .body = span_of(""),
        .base = base,
    };
    split_target(request);
    return request;
}

void server_request_free(struct server_request *request)
{
    http_head_free(&request->head);
    http_headers_free(&request->reply_headers);
    evbuffer_free(request->arrived);
    buffer_free(&request->whole_body);
    if (request->already_left != NULL)
        event_free(request->already_left);
    free(request->path);
    free(request->id);
    free(request->request_id);
    free(request);
}

bool http_parameter(const struct http_request *request, const char *name, char **value,
                    struct error *err)
{
    return url_query_parameter(request->query, name, value, err);
}

bool http_number_parameter(const struct http_request *request, const char *name, long least,
                           long most, long *number, struct error *err)
{
    AUTO(freep) char *text = NULL;
    if (!http_parameter(request, name, &text, err))
        return false;
    if (text == NULL)
        return true;
    char *end;
    *number = strtol(text, &end, 10);
    if (end == text || *end != '\0' || *number < least || *number > most)
        return error_set(err, ERROR_INVALID, "%s must be a whole number from %ld to %ld", name,
                         least, most);
    return true;
}

/* Has the connection look at the request again, from the loop. */
static void wake_connection(struct server_request *request)
{
    if (request->connection != NULL)
        transport_wake(connection_transport(request->connection));
}

static void on_already_left(evutil_socket_t fd, short what, void *arg)
{
    struct server_request *request = arg;
    if (request->on_left.call != NULL)
        request->on_left.call(request->on_left.arg);
}

void http_on_client_left(struct http_request *request, http_callback *left, void *arg)
{
    struct server_request *owner = server_request_of(request);
    owner->on_left = (struct request_callback){left, arg};
    if (owner->connection == NULL) {
        if (owner->already_left == NULL)
            owner->already_left = timer_new(request->base, on_already_left, owner);
        timer_start(owner->already_left, 0);
    } else if (connection_transport(owner->connection)->has_eof) {
        wake_connection(owner);
    }
}

bool http_client_has_left(const struct http_request *request)
{
    struct http_connection *connection = server_request_of(request)->connection;
    return connection == NULL || transport_peer_has_closed(connection_transport(connection));
}

void http_body_listen(struct http_request *request, http_callback *arrived, void *arg)
{
    struct server_request *owner = server_request_of(request);
    owner->on_body = (struct request_callback){arrived, arg};
    owner->has_body_news = owner->is_body_complete || evbuffer_get_length(owner->arrived) > 0;
    wake_connection(owner);
}

void http_body_continue(struct http_request *request)
{
    struct server_request *owner = server_request_of(request);
    if (owner->awaits_continue && owner->connection != NULL)
        evbuffer_add_printf(connection_transport(owner->connection)->output,
                            "HTTP/1.1 100 Continue\r\n\r\n");
    owner->awaits_continue = false;
}

bool http_body_take(struct http_request *request, struct evbuffer *out)
{
    struct server_request *owner = server_request_of(request);
    size_t size = evbuffer_get_length(owner->arrived);
    if (size >= HTTP_BUFFERED_BODY_SIZE)
        wake_connection(owner); /* the connection has paused, and may now read again */
    http_move_bytes(owner->arrived, out, size);
    return owner->is_body_complete;
}

void http_body_allow_idle(struct http_request *request)
{
    server_request_of(request)->may_idle = true;
}

bool http_has_own_origin(const struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    const char *host = http_header(request, "Host");
    const char *separator = origin != NULL ? strstr(origin, "://") : NULL;
    return separator != NULL && host != NULL && strcasecmp(separator + strlen("://"), host) == 0;
}

const char *http_credentials(const struct http_request *request, const char *scheme)
{
    const char *header = http_header(request, "Authorization");
    size_t size = strlen(scheme);
    if (header == NULL || strncasecmp(header, scheme, size) != 0 || header[size] != ' ')
        return NULL;
    return header + size + strspn(header + size, " ");
}
