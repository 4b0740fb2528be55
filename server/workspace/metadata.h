/* A file's metadata, which is kept in extended attributes, where envd keeps it. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <event2/http.h>

/* From the X-Metadata-KEY headers. Keys and values alternate in `pairs`. */
MUST_USE bool metadata_read(struct evhttp_request *request, struct list *pairs, struct error *err);

/* On failure, errno says why. */
MUST_USE bool metadata_write(int fd, const struct list *pairs);

/* The metadata of a file, if it has any. */
void metadata_load(const char *path, struct list *pairs);

/* Appends `,"metadata":{...}`, if the file has any. */
void metadata_render(struct buffer *json, const char *path);
