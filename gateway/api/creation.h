/*
 * Answers the control plane's create requests, once control.c has parsed them. Requests with the
 * same Idempotency-Key share one sandbox, from when it is first asked for until it ends. When every
 * client that waits for a sandbox has left, the work on that sandbox stops.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* The sandboxes that clients are waiting for. A zeroed list is empty, and closing the pool empties
 * it. */
LIST_HEAD(creations, creation);

/*
 * Replies to `request`, now or later, with a sandbox as `spec` describes it. Borrows `spec` for the
 * call. Fails without replying if the spec's idempotency key is in use for a different spec.
 */
MUST_USE bool creation_request(struct creations *creations, struct sandbox_pool *pool,
                               const struct sandbox_spec *spec, struct http_request *request,
                               struct error *err);
