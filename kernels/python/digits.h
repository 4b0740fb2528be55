/*
 * Writes numbers as decimal text for the JSON encoder (encode.c).
 *
 * Formatting numbers is most of the work of encoding a data frame, and these functions are several
 * times faster than PyOS_double_to_string and printf. They give the same text as Python's repr.
 */
#pragma once

#include "support/buffer.h"

/*
 * Appends the text that Python's repr gives for `value`, and returns true. Handles only zero and
 * magnitudes from 1e-4 up to, but not including, 1e15. For any other value, appends nothing and
 * returns false.
 */
MUST_USE bool digits_add_double(struct buffer *out, double value);

/* Appends `value` in base 10. */
void digits_add_integer(struct buffer *out, long long value);
