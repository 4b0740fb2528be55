/*
 * A gateway's sandboxes as clients see them, running or paused, and the operations that pause,
 * resume, copy and kill them. The operations on one sandbox run one after another, in the order of
 * their arrival.
 *
 * A paused sandbox's record and files are in the store. It may also still have its processes,
 * frozen in the pool. Resuming thaws those, or else starts a sandbox from what was saved.
 */
#pragma once

#include "gateway/pausing/checkpoint.h"

/* The pointers are borrowed for the life of the lifecycle. */
struct lifecycle_settings {
    struct sandbox_pool *pool;
    struct planner *planner;
    bool is_private; /* its paused sandboxes and volumes are temporary, whoever holds the store */
    int max_store_mb;
    int save_timeout_ms;   /* for a sandbox's contexts */
    int frozen_timeout_ms; /* after which a paused sandbox's processes are dropped; 0 for never */
};

struct lifecycle;

/* Becomes the pool's observer, and loads the paused sandboxes if the store has any. */
struct lifecycle *lifecycle_new(struct lifecycle_settings settings);

/*
 * Begins the shutdown, after sandbox_pool_refuse_requests: pauses the sandboxes that have
 * auto-pause, and refuses clients' pauses and copies. Run the event loop while lifecycle_is_busy.
 */
void lifecycle_stop(struct lifecycle *lifecycle);
bool lifecycle_is_busy(const struct lifecycle *lifecycle);

/* Fails the waiting operations and all later ones. Call it before the pool is freed. */
void lifecycle_close(struct lifecycle *lifecycle);

/* Call it after the pool is freed, and the workers are drained. */
void lifecycle_free(struct lifecycle *lifecycle);

/* Opens the store for this gateway's paused sandboxes and volumes, and makes it if need be. */
MUST_USE bool lifecycle_open_store(struct lifecycle *lifecycle, struct store **store,
                                   struct error *err);

/* The same, but sets *store to NULL if this gateway can have no paused sandbox or volume yet. */
MUST_USE bool lifecycle_existing_store(struct lifecycle *lifecycle, struct store **store,
                                       struct error *err);

/* Finding. A record may be freed once control returns to the event loop. */

/* Fails with ERROR_NOT_FOUND if there is no such sandbox. */
MUST_USE bool lifecycle_find(struct lifecycle *lifecycle, const char *id,
                             const struct sandbox_record **record, struct error *err);

/*
 * Iterates over all sandboxes, in no set order. Pass NULL to get the first. Returns NULL at the
 * end.
 */
const struct sandbox_record *lifecycle_next(struct lifecycle *lifecycle,
                                            const struct sandbox_record *after);

/* Operations. */

enum operation_type {
    OPERATION_PAUSE,       /* fails with ERROR_CONFLICT if the sandbox is paused */
    OPERATION_AUTO_PAUSE,  /* does nothing unless the sandbox has expired, or the gateway stops */
    OPERATION_COPY,        /* saves the state, and lets the sandbox go on; fails like a pause */
    OPERATION_RESUME,      /* succeeds for a running sandbox too */
    OPERATION_AUTO_RESUME, /* the same, but fails with ERROR_NOT_FOUND without auto-resume */
    OPERATION_KILL,
    OPERATION_SET_RETENTION,
    OPERATION_TYPE_COUNT,
};

struct operation_request {
    enum operation_type type;
    bool is_files_only;   /* saves no contexts and keeps no processes; for a resume, uses neither */
    bool requires_server; /* as in struct checkpoint_options */
    long timeout_s;       /* for a resume, as are the sizes, which are 0 to keep them */
    int memory_mb;
    int cpu_count;
    long retention_s;
};

struct operation_result {
    struct sandbox *sandbox; /* the live one, after a resume, a wake or a copy */
    bool has_resumed;
    struct saved_state saved; /* after a copy; the callback owns it */
};

/* `err` is NULL on success. Once that is reported, a change to a paused sandbox is on the disk. */
typedef void operation_done(void *arg, struct operation_result result, const struct error *err);

/* `done` follows exactly once, possibly before this returns. */
void lifecycle_submit(struct lifecycle *lifecycle, const char *sandbox_id,
                      struct operation_request request, operation_done *done, void *arg);
