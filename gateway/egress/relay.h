/*
 * Copies bytes both ways between two sockets, with back-pressure, and passes on a half-close. Each
 * end is a BIO of OpenSSL: a non-blocking socket, under any layers of TLS.
 */
#pragma once

#include <event2/event.h>
#include <openssl/bio.h>

struct relay;

/* Takes both BIOs. `ended` is called from the loop when no more can pass, and should free the
 * relay. */
struct relay *relay_start(struct event_base *base, BIO *first, BIO *second,
                          void (*ended)(void *arg), void *arg);

/* Closes both sockets, with a reset unless both directions had ended. Accepts NULL. */
void relay_free(struct relay *relay);

/* Resets a TCP connection, so that its peer does not take the close for the end of the data. */
void relay_reset_socket(int fd);
