/*
 * The proxy's replies to requests that a sandbox has not answered. The SDKs decide from their form
 * whether the sandbox still exists. Each function answers the request.
 */
#pragma once

#include "common/http/request.h"

/* Sends the 502 by which the SDKs recognize that a sandbox no longer exists. */
void failures_reply_not_found(struct http_request *request, const char *sandbox_id);

/* Sends the same 502, as E2B does, with a header that tells our own client the difference. */
void failures_reply_paused(struct http_request *request, const char *sandbox_id);

/* Reports why a request did not reach a live sandbox, in a form that the SDKs show to the user. */
void failures_reply_error(struct http_request *request, const struct error *cause);

/* Sends a 502 for a request that a program on `port` has not answered, or that found none there. */
void failures_reply_port_error(struct http_request *request, const char *sandbox_id, int port,
                               const struct error *cause);
