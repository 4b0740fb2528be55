/*
 * Parses the JSON bodies of the control plane's requests, for control.c. An empty body counts as an
 * empty object, and a null member as an absent one. Unknown members are ignored.
 * Every error's text is meant for the client.
 */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/*
 * Parses the body of POST /sandboxes into the zeroed *spec, all but what must be looked up: its
 * template, and the ids of its volumes. The caller frees the spec with sandbox_spec_free, even
 * after a failure.
 */
MUST_USE bool requests_parse_create(struct span body, struct sandbox_spec *spec, struct error *err);

/* Parses the body of PUT /sandboxes/ID/network. The caller releases *policy, even after a failure.
 */
MUST_USE bool requests_parse_network(struct span body, json_t **policy, bool *is_offline,
                                     struct error *err);

/* Puts the value of an Idempotency-Key header in the spec. NULL and "" mean that there is none. */
MUST_USE bool requests_parse_idempotency_key(const char *header, struct sandbox_spec *spec,
                                             struct error *err);

/*
 * Parses a body such as {"timeout": 60}, and rounds the timeout up to whole seconds. A missing
 * timeout is an error if `is_required`, and otherwise means 300 seconds.
 */
MUST_USE bool requests_parse_timeout(struct span body, bool is_required, long *seconds,
                                     struct error *err);

/* Reads the member pausedRetentionSeconds. Sets 0 if it is absent or null. */
MUST_USE bool requests_read_retention(const json_t *object, long *seconds, struct error *err);

/* The body of a request that names a template and some tags. A zeroed struct is safe to free. */
struct template_request {
    char *name;
    char *tag;     /* the one after the name's colon, or NULL */
    json_t *tags;  /* an array of those in the member `tags` */
    int cpu_count; /* 0 if it is not given, as is memory_mb */
    int memory_mb;
};

/* `member` holds the template's name. Older clients give it as `alias`. */
MUST_USE bool requests_parse_template(struct span body, const char *member,
                                      struct template_request *request, struct error *err);

void template_request_free(struct template_request *request);
