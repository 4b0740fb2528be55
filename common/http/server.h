/* The HTTP server: accepts connections, and hands each request to the handler of its route. */
#pragma once

#include "common/http/guard.h"
#include "common/http/listen.h"
#include "common/http/status.h"
#include "support/buffer.h"

#include <event2/event.h>
#include <event2/http.h>

enum {
    HTTP_IDLE_SECONDS = 640,
};

#define HTTP_ANY_METHOD ((enum evhttp_cmd_type)UINT16_MAX)

struct http_server;

/*
 * One request, as its handler sees it.
 * `request` lasts until it is answered, the rest for the call.
 */
struct http_call {
    struct http_server *server;
    struct evhttp_request *request;
    const char *request_id;
    const char *path;
    const char *id; /* what stood for {id} in the path, decoded */
    struct span body;
};

struct http_route {
    enum evhttp_cmd_type method; /* may be several */
    const char *path;            /* may hold one {id} segment, and may end in * */

    /* Answers now or later, or fails; the server then answers with the error. */
    bool (*handle)(void *arg, const struct http_call *call, struct error *err);
};

/* Routes that are treated alike. */
struct http_api {
    const struct http_route *routes; /* ends with a zeroed one */

    /* How its errors look; NULL for plain text. */
    void (*refuse)(struct evhttp_request *request, const struct error *err);

    /* Returns true if this API should get a request that an earlier API also matches. Optional. */
    bool (*claims)(struct evhttp_request *request);

    /* Decides on a request that lacks the server's `token`. Without it, those are refused. */
    bool (*authorize)(struct evhttp_request *request, const char *token, struct error *err);

    /* Leaves bodies in the request, and holds them to the limit for uploads. */
    bool takes_uploads;
};

struct http_settings {
    struct guard guard; /* its token is not asked for /health */
    int max_body_mb;
    int max_header_kb;
    int max_upload_mb;
};

/* Borrows base, and what the settings point to. */
struct http_server *http_server_new(struct event_base *base, struct http_settings settings);

/* Closes every connection. */
void http_server_free(struct http_server *server);

/* Borrows the API. */
void http_server_add_api(struct http_server *server, const struct http_api *api, void *arg);

/* Takes the listeners' sockets. */
void http_server_accept(struct http_server *server, struct listeners *listeners);

/* Whether a streamed reply is still open, or has bytes that its client has not been sent. */
bool http_server_is_streaming(const struct http_server *server);

/* For stream.c. */
void http_server_count_stream(struct http_server *server, int change);
