#include "common/http/request.h"

#include "support/memory.h"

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

/* evhttp's own parser would cut a value short at a NUL, and so name another file. */
bool http_parameter(struct evhttp_request *request, const char *name, char **value,
                    struct error *err)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    AUTO(freep) char *copy = text_copy(query != NULL ? query : "");
    *value = NULL;
    for (char *rest = copy, *pair; (pair = strsep(&rest, "&")) != NULL;) {
        if (strcmp(strsep(&pair, "="), name) != 0 || pair == NULL || pair[0] == '\0')
            continue;
        if (strstr(pair, "%00") != NULL)
            return error_set(err, ERROR_INVALID, "%s must not hold NUL", name);
        *value = memory_check(evhttp_uridecode(pair, 1, NULL));
        break;
    }
    return true;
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
