/*
 * A single HTTP call with a JSON body and a deadline, on the event loop. Any status but 200 is an
 * error, with a message fit to show to a user. It is built on client.h.
 */
#pragma once

#include "common/http/client.h"

/* fetch_start borrows it only for the call. */
struct fetch_request {
    enum http_method method;
    const char *path;
    const char *token_header;
    const char *token; /* is sent in `token_header`; may be NULL */
    struct span json;  /* the body; may be empty */
    int deadline_ms;   /* for the whole call; 0 for none */
    size_t max_size;   /* of the reply's body; 0 for none */
};

/* These are called from the loop, never inside fetch_start. */
struct fetch_observer {
    /* Optional. The head of a 200. */
    void (*began)(void *arg, const struct http_head *head);

    /* The next part of the body of a 200. */
    void (*received)(void *arg, struct span bytes);

    /*
     * `err` is NULL after a whole 200. It is ERROR_UNAVAILABLE if the server could not be reached
     * or missed the deadline. `status` is 0 if no reply came. This callback may free the fetch.
     */
    void (*ended)(void *arg, int status, const struct error *err);
};

struct fetch;

/* Borrows `base`, `endpoint` and `observer`. */
struct fetch *fetch_start(struct event_base *base, const struct endpoint *endpoint,
                          struct fetch_request request, const struct fetch_observer *observer,
                          void *arg);

/* Closes the connection. No callback follows. Accepts NULL. */
void fetch_free(struct fetch *fetch);
