/* Sandboxes as the control plane shows them. */
#pragma once

#include "gateway/sandboxes/sandbox.h"

/* What a client needs to use it, with its tokens. */
void record_access(struct buffer *json, const struct sandbox *sandbox);

void record_info(struct buffer *json, const struct sandbox *sandbox);

/* An array of its samples from `first_s` to `last_s`, in Unix seconds. */
void record_samples(struct buffer *json, const struct sandbox *sandbox, long first_s, long last_s);
