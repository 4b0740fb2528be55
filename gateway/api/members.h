/*
 * Reads the members of the control plane's JSON bodies. A null member counts as an absent one, and
 * an absent one leaves its target as it is. `object` may be NULL. Errors are meant for the client.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

#include <jansson.h>

/* An empty body counts as an empty object. The caller releases *object. */
MUST_USE bool members_parse_body(struct span body, json_t **object, struct error *err);

/* Returns a borrowed member, or NULL. */
json_t *members_get(const json_t *object, const char *name);

/* Returns true for an absent value, null, [] and {}. */
bool members_is_empty(const json_t *value);

MUST_USE bool members_read_flag(const json_t *object, const char *name, bool *flag,
                                struct error *err);

/* Sets *flag if the member is false. */
MUST_USE bool members_set_if_false(const json_t *object, const char *name, bool *flag,
                                   struct error *err);

/* Rounds the number up. */
MUST_USE bool members_read_number(const json_t *object, const char *name, long least, long most,
                                  long *number, struct error *err);

/* Reads a count of MiB or processors, rounded up. Very large values are capped. Absent means 0. */
MUST_USE bool members_read_size(const json_t *object, const char *name, int *size,
                                struct error *err);

/* Checks that `metadata` is NULL or an object of strings. */
MUST_USE bool members_check_metadata(json_t *metadata, struct error *err);
