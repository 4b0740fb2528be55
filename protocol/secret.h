/* Compares tokens and keys in constant time, so that timing reveals neither content nor length. */
#pragma once

#include "support/buffer.h"

bool secret_equals_span(const char *secret, struct span given);

/* `given` may be NULL, which equals no secret. */
bool secret_equals(const char *secret, const char *given);
