/*
 * Answers the control plane's create requests, once control.c has parsed them. Requests with the
 * same Idempotency-Key share one sandbox, from when it is first asked for until it ends. When every
 * client that waits for a sandbox has left, the work on that sandbox stops.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/sandboxes/sandbox_pool.h"

struct control;

/* The sandboxes that clients are waiting for. Closing the pool empties the list. */
LIST_HEAD(creations, creation);

/*
 * Replies to `request`, now or later, with a sandbox as `spec` describes it. Borrows `spec` for the
 * call. Fails without replying if the spec's idempotency key is in use for a different spec.
 */
MUST_USE bool creation_request(struct control *control, const struct sandbox_spec *spec,
                               struct http_request *request, struct error *err);

/* Logs and counts a new sandbox. */
void creation_note_success(struct sandbox *sandbox);

/* Logs why the pool gave no sandbox, and sets *err to what the client is told. */
void creation_note_failure(const struct error *cause, struct error *err);
