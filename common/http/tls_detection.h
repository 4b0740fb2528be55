/*
 * Lets one port take both plain HTTP and TLS, by looking at the first byte of each connection.
 * Private to common/http.
 */
#pragma once

#include "common/http/connection.h"

/* A server's connections that have sent nothing yet. A zeroed list is empty. */
LIST_HEAD(undetected_sockets, undetected_socket);

/*
 * Takes the connected, non-blocking socket `fd`. When its first byte arrives, opens a connection in
 * `group`, with `tls` if that byte starts a handshake. Closes `fd` if the group's head timeout
 * passes first.
 */
void tls_detection_start(struct undetected_sockets *sockets, struct connection_group *group,
                         const struct http_tls *tls, int fd);

/* Closes every socket that is still in the list. */
void tls_detection_close_all(struct undetected_sockets *sockets);
