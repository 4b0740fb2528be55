/*
 * Forwards one request into a sandbox, and streams its body in and the response out, each with
 * back-pressure. The caller has authorized the request, and chooses the headers that pass.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* Adds to the reply to `request` those of the response's headers that the client may get. */
typedef void response_header_copier(struct http_request *request, const struct http_head *response);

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
