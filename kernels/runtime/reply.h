/*
 * Helpers that add members to the content of a Jupyter reply, for the runtime and for engines. In
 * each, `reply` is an open JSON object that is being written with protocol/emit.h.
 */
#pragma once

#include "support/buffer.h"

/* Adds every member of `object`, which must be valid JSON, to the reply. */
void reply_add_members(struct buffer *reply, struct span object);

/* Adds a member whose value is {}. */
void reply_add_empty_object(struct buffer *reply, const char *name);

/* Adds a member whose value is []. */
void reply_add_empty_array(struct buffer *reply, const char *name);
