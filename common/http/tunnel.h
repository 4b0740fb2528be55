/*
 * Replies that turn a connection into a tunnel: after their head, bytes are relayed both ways as
 * they are, with back-pressure, until the far end closes. Each function answers the request, with
 * the headers from http_set_header. They are safe to call when the client has left.
 */
#pragma once

#include "common/http/client.h"
#include "common/http/request.h"

/*
 * Answers a CONNECT with a 200, or an upgrade with a 101. Takes `fd`, the connected, non-blocking
 * socket to the far end.
 */
void http_tunnel_to_socket(struct http_request *request, int fd);

/*
 * Answers an upgrade with a 101. Call it in the `ended` of an exchange whose status is 101. It
 * takes the exchange's connection; the caller still frees the exchange.
 */
void http_tunnel_to_exchange(struct http_request *request, struct http_exchange *exchange);
