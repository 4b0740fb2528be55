/* Floats as decimal text, several times faster than Python's repr: a data frame has many. */
#pragma once

#include "support/buffer.h"

/*
 * Appends the shortest decimal that reads back as `value`, with a point and no exponent. Appends
 * nothing and returns false unless the magnitude is 0, or from 1e-4 up to 1e15.
 */
MUST_USE bool digits_of_double(struct buffer *out, double value);

void digits_of_integer(struct buffer *out, long long value);
