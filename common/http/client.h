/* Outgoing HTTP requests, on the event loop. */
#pragma once

#include "common/http/status.h"
#include "support/buffer.h"
#include "support/error.h"

#include <event2/event.h>
#include <event2/http.h>

/* A server's URL, looked up. Owns its texts; a zeroed one is safe to free. */
struct endpoint {
    char *authority; /* as the URL has it */
    char *prefix;    /* of every path */
    char *address;   /* numeric */
    int port;
};

/* Takes http:// alone. May wait for DNS, so that no request has to. */
MUST_USE bool endpoint_parse(const char *url, struct endpoint *endpoint, struct error *err);
void endpoint_free(struct endpoint *endpoint);

/* Borrowed for the call. */
struct client_request {
    enum evhttp_cmd_type method;
    const char *path;
    const char *token_header;
    const char *token; /* is sent in `token_header`; may be NULL */
    struct span json;
    int deadline_ms; /* for the whole exchange; 0 for none */
    size_t max_size; /* of the reply's body; 0 for none */
};

/* Called from the loop, never from inside client_send. */
struct client_observer {
    /* The next piece of the body of a 200. */
    void (*received)(void *arg, struct span bytes);

    /* `err` is NULL after a whole 200, and has the text of any other reply. May free the call. */
    void (*ended)(void *arg, const struct error *err);
};

struct client_call;

/* Borrows base, endpoint and observer. A server that cannot be reached is ERROR_UNAVAILABLE. */
struct client_call *client_send(struct event_base *base, const struct endpoint *endpoint,
                                struct client_request request,
                                const struct client_observer *observer, void *arg);

/* Hangs up, if it has not ended. Takes NULL too. */
void client_call_free(struct client_call *call);
