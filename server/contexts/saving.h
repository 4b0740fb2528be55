/*
 * Saves a Python context's state to a file, and restores it in a new context. The kernel does the
 * work (cellrun_kernel/saving), so the server never reads such a file. Each request is a job
 * (job.h).
 */
#pragma once

#include "server/contexts/context.h"

/*
 * Receives the kernel's report, a JSON object that is valid only during the call. If there is none,
 * `err` says why. `context` may then have been closed.
 */
typedef void saving_callback(void *arg, struct context *context, struct span report,
                             const struct error *err);

/* Fails with ERROR_INVALID unless the context is on cellrun's Python kernel. */
MUST_USE bool saving_check_language(const struct context *context, struct error *err);

/*
 * Queues a save to the absolute `path`. It fails if it takes over `deadline_ms`, unless that is 0.
 * Later, `callback` is called exactly once. Returns the job, which context_withdraw_job accepts
 * until then.
 */
struct job *saving_save(struct context *context, const char *path, int deadline_ms,
                        saving_callback *callback, void *arg);

struct restore_options {
    bool keeps_cwd;  /* the kernel does not go to the saved directory */
    bool adopts_cwd; /* the context reports the saved directory, and restarts in it */
    bool reseeds;    /* the context gets fresh random state in place of the saved one */
};

/* Queues a restore, for a context that has run no cell. `callback` follows exactly once. */
void saving_restore(struct context *context, const char *path, struct restore_options options,
                    saving_callback *callback, void *arg);

/* Drops a queued save, or interrupts a running one. The callback is still called. */
void saving_cancel(struct job *job);
