/*
 * Keeps the key-value metadata that a client can attach to an uploaded file. Each pair is stored in
 * an extended attribute named "user.e2b.KEY", as E2B's envd stores it. In memory, metadata is a
 * list of strings in which keys and values alternate.
 */
#pragma once

#include "common/http/request.h"
#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

/*
 * Appends a pair for each X-Metadata-KEY header of the request, with the key in lower case. Fails
 * with ERROR_INVALID on an empty key, on text that is not printable ASCII, or past a size limit.
 */
MUST_USE bool metadata_from_headers(struct http_request *request, struct list *pairs,
                                    struct error *err);

/* Stores the pairs with an open file. Sets errno on failure. */
MUST_USE bool metadata_write(int fd, const struct list *pairs);

/* Appends the pairs that are stored with the file at `path`, and skips any that cannot be read. */
void metadata_read(const char *path, struct list *pairs);

/* Adds the member "metadata" to the open JSON object, unless the file at `path` has no metadata. */
void metadata_emit_member(struct buffer *json, const char *path);
