/* Encodes and decodes the parts of a URL. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"

/* Returns `text` with every byte percent-encoded but letters, digits and "-._~". Free it. */
char *url_encode(const char *text);

/* Appends `text` with each %XX decoded. A % without two hex digits after it stands for itself. */
void url_decode(struct span text, struct buffer *out);

/* Decodes a key or a value of a query, in which "+" means a space. The caller frees it. */
char *url_decode_query_text(const char *text);

/*
 * Finds the first non-empty parameter `name` in `query`, which is the text after the "?". Sets
 * *value to its decoded value, which the caller frees, or to NULL if there is none. A value that
 * holds a NUL is ERROR_INVALID, since cutting it short there could name another file.
 */
MUST_USE bool url_query_parameter(const char *query, const char *name, char **value,
                                  struct error *err);

/*
 * Returns the name or address in `authority`, which is a host with an optional port, as in a Host
 * header. The result is in lower case, without brackets or a final dot. The caller frees it.
 */
char *url_host_name(const char *authority);

/* Returns true if `name` is `domain`, or is any number of levels under it. */
bool url_is_in_domain(const char *name, const char *domain);
