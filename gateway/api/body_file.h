/* Streams a request's body to a file in the store's scratch directory. */
#pragma once

#include "common/http/request.h"
#include "gateway/storage/store.h"

/*
 * `path` has the whole body, and the callback must answer the request. It owns `path`, and the
 * file. If `path` is NULL, the request has failed and has been answered.
 */
typedef void body_file_done(void *arg, char *path);

struct body_file_spec {
    long long max_bytes;
    const struct error *too_large; /* the error for a body over max_bytes */
    body_file_done *done;
    void *arg;
};

/* Unless this fails, `done` follows from the event loop. */
MUST_USE bool body_file_receive(struct store *store, struct http_request *request,
                                struct body_file_spec spec, struct error *err);
