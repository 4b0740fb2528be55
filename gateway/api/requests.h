/*
 * Parses the JSON bodies of the control plane's requests, for control.c. An empty body counts as an
 * empty object, and a null member as an absent one. Unknown members are ignored.
 * Every error's text is meant for the client.
 */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/*
 * Parses the body of POST /sandboxes into the zeroed *spec. Fails if the body names a template that
 * is not in `templates`, or asks for volumes or network rules, which the gateway lacks. The caller
 * frees the spec with sandbox_spec_free, even after a failure.
 */
MUST_USE bool requests_parse_create(struct span body, const struct templates *templates,
                                    struct sandbox_spec *spec, struct error *err);

/* Puts the value of an Idempotency-Key header in the spec. NULL and "" mean that there is none. */
MUST_USE bool requests_parse_idempotency_key(const char *header, struct sandbox_spec *spec,
                                             struct error *err);

/*
 * Parses a body such as {"timeout": 60}, and rounds the timeout up to whole seconds. A missing
 * timeout is an error if `is_required`, and otherwise means 300 seconds.
 */
MUST_USE bool requests_parse_timeout(struct span body, bool is_required, long *seconds,
                                     struct error *err);
