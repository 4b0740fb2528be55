/* Finds the server's name in a connection's first bytes: the SNI of TLS, or the Host of HTTP. */
#pragma once

#include "gateway/network/policy.h"
#include "support/buffer.h"

#include <openssl/types.h>

enum greeting_protocol {
    GREETING_OTHER,
    GREETING_HTTP,
    GREETING_TLS,
};

/* What a client's first bytes say. */
struct greeting {
    enum greeting_protocol protocol;
    char name[POLICY_NAME_SIZE]; /* in lower case; "" if there is none, or it is not a host name */
};

enum {
    GREETING_MAX_SIZE = 32 * 1024
};

/* Keeps what takes long to make. A zeroed parser is ready for use. */
struct greeting_parser {
    SSL_CTX *tls_context;
};

void greeting_parser_free(struct greeting_parser *parser);

/* Fills *greeting. Returns false if more bytes could still give a name. */
bool greeting_parse(struct greeting_parser *parser, struct span bytes, struct greeting *greeting);
