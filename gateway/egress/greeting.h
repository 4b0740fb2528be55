/* Finds the server's name in a connection's first bytes: the SNI of TLS, or the Host of HTTP. */
#pragma once

#include "gateway/network/policy.h"
#include "support/buffer.h"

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

/* Fills *greeting. Returns false if more bytes could still give a name. */
bool greeting_parse(struct span bytes, struct greeting *greeting);
