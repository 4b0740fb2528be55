/*
 * The way from the gateway to the ports of a sandbox. The sandbox's server is inside its network
 * namespace, so it can reach even a program that listens on 127.0.0.1.
 *
 * `CONNECT localhost:PORT` becomes a tunnel to that port. If the port is closed, it is tried again
 * for a second, since its program may be starting, and then the reply is a 502.
 */
#pragma once

#include "common/http/server.h"

void ports_add_routes(struct http_server *server);
