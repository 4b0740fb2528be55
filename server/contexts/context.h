/*
 * A context: a language, a directory, a queue of jobs, and a kernel that runs them one at a time.
 * The kernel is started when a job needs one, and replaced when it dies.
 */
#pragma once

#include "protocol/random.h"
#include "server/contexts/job.h"
#include "server/contexts/settings.h"

struct context;

/*
 * The context has no kernel and takes no more jobs.
 * Its owner frees it, and may do so in this call.
 */
typedef void context_ended(void *arg, struct context *context);

/*
 * Takes *language and zeroes it; borrows the settings. A context whose first kernel fails to start
 * ends by itself.
 */
struct context *context_new(const struct interpreter_settings *settings, struct language *language,
                            const char *cwd, struct limits limits, context_ended *ended, void *arg);

/* Fails the jobs that are left. */
void context_free(struct context *context);

/* It has an empty id until this is called. */
void context_name(struct context *context);

const char *context_id(const struct context *context);
const char *context_cwd(const struct context *context);
const struct language *context_language(const struct context *context);
struct limits context_limits(const struct context *context);
const struct interpreter_settings *context_settings(const struct context *context);
bool context_is_closed(const struct context *context);

struct context_status {
    const char *state; /* static */
    bool is_busy;
    int queue_length;
    int execution_count;
    int64_t idle_ms; /* 0 while it has a job */
};

struct context_status context_status(const struct context *context);

/* Whether its queue takes one more request. */
MUST_USE bool context_has_room(const struct context *context, struct error *err);

/* Whether its kernel is up, has run nothing, and has nothing to do. */
bool context_is_unused(const struct context *context);

/* Makes a new context the fork of `original`. Takes the kernel, also on failure. */
MUST_USE bool context_adopt_copy(struct context *context, const struct context *original,
                                 struct kernel *kernel, pid_t pid, struct error *err);

/* For a context that is not closed. No call to the job comes before this returns. */
void context_submit(struct context *context, struct job *job);

/* Interrupts the cell that runs, or else the one that would run next. */
void context_interrupt(struct context *context);

/* Fails the jobs so far, and replaces the kernel. `cause` is for the journal. */
void context_restart(struct context *context, const char *cause);

/* Fails every job so far with this error, whose texts are static, and kills the kernel. */
void context_close(struct context *context, const char *error_name, const char *why);

/* For jobs. */

/* Takes a waiting or a started job out of the context. A started one must have no request open. */
void context_release(struct job *job);

struct event_base *context_base(const struct context *context);
struct kernel *context_kernel(const struct context *context);

/* Puts the started job back at the head of the queue, with `other` before it. */
void context_give_way(struct job *job, struct job *other);

/* True once for each kernel that is not the copy of one for which it was. */
bool context_claim_first_cell(struct context *context);

/* Counts from 1 for each kernel. */
int context_count_execution(struct context *context);

/* How the last kernel died, if no cell has been told; else NULL. The caller frees it. */
char *context_take_unreported_death(struct context *context);
