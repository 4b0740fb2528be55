/*
 * Forwards one request into a sandbox, and tells its client if the sandbox is gone.
 * The caller has authorized the request, and chooses the headers that pass.
 */
#pragma once

#include "common/http/forwarding.h"
#include "gateway/sandboxes/sandbox_pool.h"

struct forward_options {
    const struct sandbox_pool *pool;
    const struct sandbox *sandbox;
    int port; /* of one of the user's programs; 0 for the sandbox's own server */

    /* What to send. The method and the body are those of the client's request. */
    struct http_client_request message;
    response_header_copier *copy_response_headers;
};

/* Answers `request` later. Of `options`, it keeps only the pool and the function. */
void forward_request(struct http_request *request, struct forward_options options);
