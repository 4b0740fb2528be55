/*
 * Parses a request's body and then calls its handler, for routes.c. A small body is handled at
 * once. A large one is parsed on a worker thread, while the event loop goes on; later requests for
 * the same context wait for it (see server/contexts/arrivals.h).
 */
#pragma once

#include "common/http/request.h"
#include "server/contexts/cell.h"
#include "server/contexts/registry.h"

/* A request and what has been read from its body. It is freed after its handler has returned. */
struct intake {
    struct registry *registry;
    struct http_request *request;
    json_t *body; /* NULL if the route has no `read`; owns the strings below */

    /* Each route's `read` fills in the fields that its `handle` needs. */
    const char *context_id;
    const char *language;
    struct cell_request cell;
    struct execution_options execution;
    json_t *globals; /* the parsed form of cell.globals */
    json_t *tools;   /* the intake owns this reference */
    struct context_request new_context;
    const char *path; /* of a saved context, as the client gave it; may be NULL */
    struct span input;
    struct buffer content;
};

struct intake_route {
    /*
     * Reads intake->body. May run on a worker's thread, so it may use nothing of the registry but
     * its settings. NULL for a route that ignores its body.
     */
    bool (*read)(struct intake *intake, struct error *err);

    /* Runs on the loop. Answers the request, now or later, or else fails like an HTTP handler. */
    bool (*handle)(struct intake *intake, struct error *err);

    /* The body's context_id or language names the context. Otherwise the path's id does, if any. */
    bool has_context_in_body;
};

/* Does the work of an HTTP handler: answers the request, now or later, or else fails. */
MUST_USE bool intake_start(struct registry *registry, struct http_request *request,
                           const struct intake_route *route, struct error *err);

/* Finds the context with this id, or else the language's default. Either argument may be NULL. */
MUST_USE bool intake_find_context(struct registry *registry, const char *id, const char *language,
                                  struct context **context, struct error *err);
