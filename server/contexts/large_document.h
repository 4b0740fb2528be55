/*
 * Releases large JSON documents on a worker thread. Freeing a document with millions of members,
 * such as the body of a request, would stall the event loop.
 */
#pragma once

#include "common/process/worker_pool.h"

#include <jansson.h>

/* Has a worker call json_decref on `document`. Accepts NULL. */
void large_document_release(struct worker_pool *workers, json_t *document);
