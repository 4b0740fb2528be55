/*
 * The owner of all of a gateway's sandboxes. The pool keeps a few spare sandboxes of each template
 * running, so that Sandbox.create() need not wait for a start. It keeps more while requests
 * find none ready, and goes back to the few at rest. The control plane (api/) acquires,
 * lists and kills sandboxes here, and the proxy looks them up.
 *
 * The number of sandboxes in use is limited by slots. A request first waits for a free slot, in
 * order of arrival, and then for a spare of its template. The slot is free again when the sandbox's
 * processes are gone. Spares and frozen sandboxes take no slot.
 */
#pragma once

#include "gateway/sandboxes/sandbox.h"
#include "gateway/templates/catalog.h"

/* The pointers are borrowed for the life of the pool. */
struct sandbox_pool_settings {
    struct sandbox_settings sandbox;
    struct catalog *catalog;
    int max_sandboxes; /* the number of slots */
    int slot_wait_ms;  /* how long a request may wait for a slot */
};

struct sandbox_pool;

/* Returns an empty pool, which begins to start spares at the first sandbox_pool_acquire. */
struct sandbox_pool *sandbox_pool_new(struct sandbox_pool_settings settings);

/*
 * What the pool tells of the sandboxes that clients have had. Both are called from the event loop.
 */
struct sandbox_pool_observer {
    void (*expired)(void *arg, struct sandbox *sandbox); /* as in struct sandbox_observer */
    void (*ended)(void *arg, struct sandbox *sandbox);   /* it is freed after this */
};

/* Borrows `observer`. Call it once, before the first sandbox_pool_acquire. */
void sandbox_pool_observe(struct sandbox_pool *pool, const struct sandbox_pool_observer *observer,
                          void *arg);

/* Begins the shutdown: fails the waiting requests and any later ones with ERROR_UNAVAILABLE. */
void sandbox_pool_refuse_requests(struct sandbox_pool *pool);

/*
 * Does that too, and kills every sandbox. Run the event loop until sandbox_pool_is_empty to wait
 * for the sandboxes.
 */
void sandbox_pool_close(struct sandbox_pool *pool);

/* Returns true if the pool has no sandbox in any state. */
bool sandbox_pool_is_empty(const struct sandbox_pool *pool);

/*
 * Closes the pool and frees it, without waiting for its sandboxes to end. Pending callbacks are
 * called first, so free the pool before the HTTP server whose requests those callbacks answer.
 */
void sandbox_pool_free(struct sandbox_pool *pool);

/* Returns what the pool starts its sandboxes with. */
const struct sandbox_settings *sandbox_pool_sandbox_settings(const struct sandbox_pool *pool);

/*
 * Finds a template in the catalog. The result lasts while a request or a sandbox has it, and at
 * least until control returns to the event loop.
 *
 * A built template keeps spares from now on. That ends when it has gone unused for ten minutes, is
 * not among the eight most recently used, has lost its tags, or fails to start.
 */
MUST_USE bool sandbox_pool_find_template(struct sandbox_pool *pool, const char *name,
                                         const struct sandbox_template **template,
                                         struct error *err);

/*
 * Finds a template that can run the saved files of a sandbox whose own template is gone. Fails with
 * ERROR_INVALID if the files need a host template, and there is none.
 */
MUST_USE bool sandbox_pool_find_substitute(struct sandbox_pool *pool, bool has_image,
                                           const struct sandbox_template **template,
                                           struct error *err);

/* Makes the pool soon drop the spares of built templates that have lost their tags. */
void sandbox_pool_evict_templates(struct sandbox_pool *pool);

/* Receives a live sandbox, which the pool still owns, or else NULL and an error. */
typedef void sandbox_pool_acquired(void *arg, struct sandbox *sandbox, const struct error *err);

/*
 * Requests a sandbox, and takes ownership of `spec`. Unless the request is cancelled, `acquired` is
 * called exactly once, possibly before this returns. Its error is ERROR_LIMIT if no slot came free
 * in time, or else says why the sandbox could not be started. If the spec's origin has the id of a
 * frozen sandbox, the request gets that one.
 */
void sandbox_pool_acquire(struct sandbox_pool *pool, struct sandbox_spec spec,
                          sandbox_pool_acquired *acquired, void *arg);

/*
 * Withdraws the unanswered request that was made with `arg`, whose callback is then never called. A
 * sandbox that was being started or configured only for that request is killed.
 */
void sandbox_pool_cancel(struct sandbox_pool *pool, const void *arg);

/*
 * Returns the live sandbox with that id, or NULL. Like any sandbox from the pool, the result may be
 * freed once control returns to the event loop.
 */
struct sandbox *sandbox_pool_find(const struct sandbox_pool *pool, const char *id);

/* Iterates over the live sandboxes. Pass NULL to get the first. Returns NULL at the end. */
struct sandbox *sandbox_pool_next(const struct sandbox_pool *pool, const struct sandbox *after);

/* Calls sandbox_suspend, and frees the sandbox's slot. */
void sandbox_pool_suspend(struct sandbox *sandbox);

/*
 * Kills a live or frozen sandbox, and calls `gone` when its processes have ended and it has been
 * freed.
 */
void sandbox_pool_kill(struct sandbox *sandbox, void (*gone)(void *arg), void *arg);
