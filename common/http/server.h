/*
 * The HTTP server: accepts connections, and hands each request to the handler of its route.
 *
 * The route, the token and the announced size are all checked on the head, before any of the body
 * is kept. Routes are tables, grouped into APIs:
 *
 *     static const struct http_route routes[] = {{HTTP_METHOD_GET, "/items/{id}", get_item}, {0}};
 *     static const struct http_api api = {.routes = routes};
 *     http_server_add_api(server, &api, items);
 */
#pragma once

#include "common/http/guard.h"
#include "common/http/listen.h"
#include "common/http/tls.h"

/*
 * Answers the request, now or later, and returns true. Or else returns false without answering,
 * and the server answers with the error. `arg` is the one given to http_server_add_api.
 */
typedef bool http_handler(void *arg, struct http_request *request, struct error *err);

struct http_route {
    enum http_method methods; /* one or several; a route for GET also takes HEAD */
    const char *path;         /* may hold one {id} segment, and may end in * to match any rest */
    http_handler *handle;
};

/* Routes that are treated alike. Only `routes` is required. */
struct http_api {
    const struct http_route *routes; /* ends with a zeroed route */

    /* Sends an error in this API's format. Without it, errors are plain text. */
    void (*refuse)(struct http_request *request, const struct error *err);

    /* Returns true if this API should get a request that an earlier API also has a route for. */
    bool (*claims)(const struct http_request *request);

    /*
     * If set, the API is a virtual host. It gets the requests for which this returns true, and no
     * others, and no other API gets them. The server leaves their Origin for the API to check.
     */
    bool (*serves_host)(void *arg, const struct http_request *request);

    /* Decides on a request that lacks the server's `token`. Without it, those are refused. */
    bool (*authorize)(const struct http_request *request, const char *token, struct error *err);

    /* Returns true to accept a request although the guard refuses its Origin. */
    bool (*accepts_origin)(void *arg, const struct http_request *request);

    /* A further check of the head, such as of an API key. It must not answer the request. */
    http_handler *check_head;

    /*
     * If false, a handler is called once the whole body has arrived, and finds it in request->body.
     * If true, it is called on the head, reads with http_body_listen, and sets its own size limit.
     */
    bool streams_bodies;

    bool requires_claim; /* its routes exist only for the requests that `claims` accepts */
    int max_body_mb;     /* if not 0, replaces the server's limit */
};

struct http_settings {
    struct guard guard; /* /health needs no token */
    int max_body_mb;    /* for bodies that are not streamed */
    int max_header_kb;
    bool has_fixed_sizes;       /* no option sets those two limits, so errors do not name one */
    int header_timeout_ms;      /* for a whole head to arrive; 0 for none */
    int body_timeout_ms;        /* for the next bytes of a body to arrive; 0 for none */
    const struct http_tls *tls; /* if set, each client may choose between TLS and plain HTTP */
};

struct http_server;

/* Borrows `base`, and what the settings point to. */
struct http_server *http_server_new(struct event_base *base, struct http_settings settings);

/* Closes every connection. Unanswered requests stay valid, and see that their client has left. */
void http_server_free(struct http_server *server);

/* Borrows `api`. Where two APIs have a route for a request, the one added first gets it. */
void http_server_add_api(struct http_server *server, const struct http_api *api, void *arg);

/* Takes the listeners' sockets, and starts accepting connections. Call it once. */
void http_server_accept(struct http_server *server, struct listeners *listeners);

/* Takes a non-blocking socket that is already connected, and serves it. */
void http_server_serve_socket(struct http_server *server, int fd);

/* Returns true if some reply has been started, and has not all been sent. */
bool http_server_is_replying(const struct http_server *server);
