/*
 * Forwards a request that our server has received to another server. Streams its body out and the
 * response back, each with back-pressure, and tunnels a WebSocket.
 */
#pragma once

#include "common/http/client.h"
#include "common/http/request.h"

/* Adds to the reply to `request` those of the response's headers that the client may get. */
typedef void response_header_copier(struct http_request *request, const struct http_head *response);

/* The caller embeds this, and sets the first three fields. */
struct http_forwarding {
    struct http_request *request;
    response_header_copier *copy_response_headers;

    /*
     * Is called once, from the loop, and may free the struct. If `failure` is NULL, the request has
     * been answered. Otherwise no response has come, and the callback must answer the request.
     */
    void (*ended)(struct http_forwarding *forwarding, const struct error *failure);

    /* Private to forwarding.c. */
    struct http_exchange *exchange;
    struct http_stream *stream; /* NULL until the response begins, and for an upgrade */
};

/* Sends `message` with the method and the body of the request, whose route must stream bodies. */
void http_forward(struct http_forwarding *forwarding, struct http_client *client,
                  struct http_client_request message);

/* Choosing the headers that pass. */

/* Returns true if the header is about one connection, or is written anew for the next one. */
bool http_is_hop_header(const struct http_headers *headers, const char *name);

/* Returns true if the request is a WebSocket handshake. No other upgrade is passed on. */
bool http_asks_for_websocket(const struct http_request *request);

/* Adds the hop headers with which a request asks for a WebSocket. */
void http_add_websocket_headers(struct http_headers *headers);

/* Returns true for all of a response's headers but the hop headers and Date, which we write. */
bool http_is_end_to_end_response_header(const struct http_head *response, const char *name);

/* Adds the hop headers of a 101 to the reply, if the response is one. */
void http_confirm_upgrade(struct http_request *request, const struct http_head *response);
