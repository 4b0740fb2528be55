/*
 * Saves a live sandbox's state from one moment: the sandbox's server saves its contexts to files,
 * then the sandbox is frozen, and then its files are copied to a new layer. Nothing is synced.
 */
#pragma once

#include "gateway/sandboxes/sandbox_pool.h"

/* A zeroed state is safe to free. */
struct saved_state {
    struct layer files;
    json_t *description;   /* see origins.h */
    bool has_new_files;    /* or else `files` is the earlier layer, which is still up to date */
    bool was_unresponsive; /* the server did not answer, so the description has no contexts */
};

/* Also removes the layer, unless something else needs it by now. */
void saved_state_free(struct store *store, struct saved_state *state);

struct checkpoint_options {
    bool is_files_only;
    bool requires_server; /* fails if the sandbox's server does not answer */
    int deadline_ms;      /* for saving the contexts */
    int max_store_mb;

    /* For a pause: the layer is made so that the next pause can share its unchanged files. */
    bool is_incremental;
    const char *earlier_layer_id; /* of the previous pause, or NULL; borrowed until `done` */
};

/*
 * On success, `sandbox` is live, held and frozen (sandbox.h), and the callback owns `state`. On
 * failure, the sandbox goes on as before, and `sandbox` is NULL if it has ended.
 */
typedef void checkpoint_done(void *arg, struct sandbox *sandbox, struct saved_state state,
                             const struct error *err);

/* The store must be open. `done` follows exactly once, from the event loop. */
void checkpoint_start(struct sandbox_pool *pool, struct sandbox *sandbox,
                      struct checkpoint_options options, checkpoint_done *done, void *arg);
