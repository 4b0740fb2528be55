#include "common/http/request.h"

#include "support/memory.h"
#include "support/url.h"

#include <event2/bufferevent.h>
#include <poll.h>
#include <string.h>

const char *http_method_name(unsigned methods)
{
    /* In the order of their bits. */
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    size_t bit = (size_t)__builtin_ctz(methods);
    return bit < COUNT_OF(names) ? names[bit] : "this method";
}

const char *http_query(struct evhttp_request *request)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    return query != NULL ? query : "";
}

bool http_parameter(struct evhttp_request *request, const char *name, char **value,
                    struct error *err)
{
    return url_query_parameter(http_query(request), name, value, err);
}

bool http_number_parameter(struct evhttp_request *request, const char *name, long least, long most,
                           long *number, struct error *err)
{
    AUTO(freep) char *text = NULL;
    if (!http_parameter(request, name, &text, err))
        return false;
    if (text == NULL)
        return true;
    char *end;
    *number = strtol(text, &end, 10);
    return (end != text && *end == '\0' && *number >= least && *number <= most) ||
           error_set(err, ERROR_INVALID, "%s must be a whole number from %ld to %ld", name, least,
                     most);
}

/* NULL once evhttp has dropped the connection. */
static struct bufferevent *socket_of(struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    return connection != NULL ? evhttp_connection_get_bufferevent(connection) : NULL;
}

bool http_client_has_left(struct evhttp_request *request)
{
    struct bufferevent *socket = socket_of(request);
    return socket == NULL ||
           poll(&(struct pollfd){bufferevent_getfd(socket), POLLRDHUP, 0}, 1, 0) > 0;
}

struct event *http_watch_client(struct evhttp_request *request, event_callback_fn stirred,
                                void *arg)
{
    struct bufferevent *socket = socket_of(request);
    struct event *event = memory_check(
        event_new(bufferevent_get_base(socket), bufferevent_getfd(socket), EV_READ, stirred, arg));
    event_add(event, NULL);
    return event;
}
