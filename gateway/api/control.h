/*
 * The gateway's control plane: the REST routes, compatible with E2B's API, by which the SDKs
 * create, list, inspect, pause, copy and kill sandboxes, build templates, and manage volumes and
 * secrets. Every route requires the API key. The parts of E2B's API that the gateway lacks answer
 * 501. Requests to a sandbox's own server go through proxy/proxy.h instead.
 */
#pragma once

#include "common/http/server.h"
#include "gateway/api/creation.h"
#include "gateway/builds/builder.h"
#include "gateway/pausing/lifecycle.h"
#include "gateway/storage/secrets.h"

/* What the routes work on. The pointers are borrowed. */
struct control {
    struct sandbox_pool *pool;
    struct lifecycle *lifecycle;
    struct catalog *catalog;
    struct builder *builder;
    struct secrets_key *secrets_key;
    int max_upload_mb; /* for the files of one COPY */
    int max_store_mb;
    const char *domain;  /* that of previews */
    const char *api_key; /* what clients must send as X-API-Key */

    struct creations creations; /* private to creation.c; starts zeroed */
};

/* Adds the routes to the gateway's server. Borrows `control` while the server is serving. */
void control_add_routes(struct http_server *server, struct control *control);

/* For the handlers in other files. */

/* Replies with a sandbox's identity and tokens. */
void control_reply_connection(const struct control *control, struct http_request *request,
                              int status, const struct sandbox_record *record);

/*
 * Replies with an error after which the SDKs should not retry, since the request has waited
 * already.
 */
void control_reply_error(struct http_request *request, const struct error *err);

/* An operation_done whose `arg` is the request. It replies with a 204, or with the error. */
operation_done control_reply_when_done;

/* Fails if the name is that of a template in the gateway's settings. */
MUST_USE bool control_check_not_configured(const struct control *control, const char *name,
                                           struct error *err);
