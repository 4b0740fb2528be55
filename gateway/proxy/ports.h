/*
 * Requests for the ports of the user's own programs, such as a dev server. They may have any method
 * and path, and may upgrade to a WebSocket. Each gets a connection of its own, tunneled through the
 * sandbox's server (server/ports). port_headers.h decides which headers pass.
 *
 * Both handlers take a struct proxy, and stream their bodies.
 */
#pragma once

#include "gateway/proxy/proxy.h"

/* For a preview's Host. Browsers treat the response as a page of that preview's origin. */
MUST_USE http_handler ports_forward_by_host;

/* For the gateway's own Host. The response is marked so that no browser runs it as a page. */
MUST_USE http_handler ports_forward_by_headers;
