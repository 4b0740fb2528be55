/*
 * The registry owns all of a server's contexts (context.h). Front ends use it to create, find, list
 * and delete them. It also deletes contexts that stay idle for too long, and keeps a default
 * context for each language, which serves the requests that name no context.
 *
 * A context that these functions return is borrowed, and may be freed once control returns to the
 * event loop. Contexts that have been closed are never found, listed or counted.
 */
#pragma once

#include "server/contexts/arrivals.h"
#include "server/contexts/execution.h"

struct registry;

/* Creates an empty registry. Copies the settings, but borrows what they point to. */
struct registry *registry_new(struct context_settings settings);

/* Frees the registry and its remaining contexts. Their jobs fail, and their kernels are killed. */
void registry_free(struct registry *registry);

const struct context_settings *registry_settings(const struct registry *registry);

/* Returns the list of requests that wait for a large one to be parsed. */
struct arrivals *registry_arrivals(struct registry *registry);

struct executions *registry_executions(const struct registry *registry);

/* Creating contexts. A new context starts its kernel when it gets its first job. */

/* Fails with ERROR_LIMIT if there are too many contexts, or ERROR_UNAVAILABLE during shutdown. */
MUST_USE bool registry_check_can_create(const struct registry *registry, struct error *err);

/* Describes a context to create. The strings are borrowed for the call. */
struct context_request {
    const char *language; /* as the client gave it; NULL for Python */
    const char *cwd;      /* NULL for the server's; a relative path starts from there */
    struct limits limits;
    json_t *tools;          /* for all of its cells (tools.h); may be NULL */
    const char *request_id; /* for the log; may be empty */
};

/*
 * Creates a context. Fails with ERROR_INVALID if the language, the directory, the limits or the
 * tools cannot be used, and otherwise as registry_check_can_create does.
 */
MUST_USE bool registry_create(struct registry *registry, struct context_request request,
                              struct context **context, struct error *err);

/*
 * Creates a context with the language, directory, limits and tools of `original`, to adopt its
 * fork.
 */
MUST_USE bool registry_create_for_fork(struct registry *registry, const struct context *original,
                                       struct context **context, struct error *err);

/* Default contexts. In each function, a `language` of NULL means Python. */

/* Returns a language's default context, creating it if need be. Fails as registry_create does. */
MUST_USE bool registry_get_default(struct registry *registry, const char *language,
                                   struct context **context, struct error *err);

/*
 * Like registry_get_default, but leaves a new context without an id. Use it before any client has
 * connected: the server may still be snapshotted and copied into many sandboxes, and those must not
 * share ids.
 */
MUST_USE bool registry_prepare_default(struct registry *registry, const char *language,
                                       struct context **context, struct error *err);

/*
 * Assigns ids to the contexts from registry_prepare_default. Call it before listing contexts for a
 * client; registry_get_default and registry_find call it themselves.
 */
void registry_assign_pending_ids(struct registry *registry);

/* Returns true if the context serves the requests for its language that name no context. */
bool registry_is_default(const struct registry *registry, const struct context *context);

/* Restarts the default Python context, unless it has run code, has a job or has no ready kernel. */
void registry_restart_unused_default(struct registry *registry);

/* Finding and deleting contexts. */

/*
 * Finds a context by its id, ignoring case and surrounding space, or fails with ERROR_NOT_FOUND.
 * The id "default" stands for Python's default context, which is created if need be.
 */
MUST_USE bool registry_find(struct registry *registry, const char *id, struct context **context,
                            struct error *err);

/* Calls `visit` for each context, oldest first. */
void registry_for_each(const struct registry *registry,
                       void (*visit)(void *arg, struct context *context), void *arg);

/*
 * Deletes an open context. Lookups stop finding it at once. `on_deleted` is called later, when the
 * context's kernel has been reaped and the context freed.
 */
void registry_delete(struct registry *registry, struct context *context,
                     void (*on_deleted)(void *arg), void *arg);

/* Closes every context, and refuses to create more. Use it when the server shuts down. */
void registry_close(struct registry *registry);

/* Returns true if no context is left, not even a closed one whose kernel is still dying. */
bool registry_is_empty(const struct registry *registry);
