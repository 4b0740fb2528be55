/*
 * SHA-1, which only the WebSocket handshake uses. libsodium has none, and the server loads no
 * OpenSSL.
 */
#pragma once

#include "support/buffer.h"

enum {
    SHA1_SIZE = 20
};

void sha1_hash(struct span input, unsigned char digest[SHA1_SIZE]);
