/*
 * A context: a language, a directory, a queue of jobs, and a kernel that runs them one at a time.
 * The kernel is started when a job needs one, and replaced when it dies.
 */
#pragma once

#include "protocol/random.h"
#include "server/interpreter/job.h"
#include "server/interpreter/language.h"

struct context;

/* The context has no kernel and takes no more jobs. Its owner frees it, and may do so in this call.
 */
typedef void context_ended(void *arg, struct context *context);

/*
 * Takes *language and zeroes it; borrows supervisor. A context whose first kernel fails to start
 * ends by itself.
 */
struct context *context_new(const struct supervisor *supervisor, struct language *language,
                            const char *cwd, context_ended *ended, void *arg);

/* Fails the jobs that are left. */
void context_free(struct context *context);

const char *context_id(const struct context *context);
const char *context_cwd(const struct context *context);
const struct language *context_language(const struct context *context);
bool context_is_closed(const struct context *context);

/* Whether its kernel is up, has run nothing, and has nothing to do. */
bool context_is_unused(const struct context *context);

/* Makes a new context the fork of `original`. Takes the kernel, also on failure. */
MUST_USE bool context_adopt_copy(struct context *context, const struct context *original,
                                 struct kernel *kernel, pid_t pid, struct error *err);

/* For a context that is not closed. No call to the job comes before this returns. */
void context_submit(struct context *context, struct job *job);

/* Fails the jobs so far, and replaces the kernel. */
void context_restart(struct context *context);

/* Fails every job so far with this error, whose texts are static, and kills the kernel. */
void context_close(struct context *context, const char *error_name, const char *why);

/* For jobs. */

/* Takes a waiting or a started job out of the context. A started one must have no request open. */
void context_release(struct job *job);

struct event_base *context_base(const struct context *context);
struct kernel *context_kernel(const struct context *context);

/* Counts from 1 for each kernel. */
int context_count_execution(struct context *context);

/* How the last kernel died, if no cell has been told; else NULL. The caller frees it. */
char *context_take_unreported_death(struct context *context);
