/*
 * One thing that a build waits for: a sandbox that runs to its end, or one of cellrun's programs on
 * the host.
 */
#pragma once

#include "common/process/spawn.h"
#include "gateway/builds/build_log.h"
#include "gateway/sandboxes/sandbox.h"

struct build_job;

/* Where a job reports. The pointers are borrowed until build_job_free. */
struct build_job_owner {
    const struct sandbox_settings *settings;
    struct build_log *log; /* gets the job's output */

    /*
     * Called from the event loop when the job's processes are gone. `err` is NULL if it exited with
     * 0.
     */
    void (*ended)(void *arg, const struct error *err);
    void *arg;
};

/* Unless one of these two fails, `ended` follows. The caller frees *out, even after a failure. */

/* Takes the `argv`, `variables` and `input_fd` of `plan`. Only the program's stderr is logged. */
MUST_USE bool build_job_run_program(struct build_job_owner owner, struct spawn_plan plan,
                                    struct build_job **out, struct error *err);

/* Borrows `template` until build_job_free. Sets the task's id and sizes itself. */
MUST_USE bool build_job_run_sandbox(struct build_job_owner owner,
                                    const struct sandbox_template *template, struct image_task task,
                                    struct build_job **out, struct error *err);

/*
 * Returns the directory of a sandbox's files. It is removed with the job, unless layer_add has
 * taken it.
 */
const char *build_job_directory(const struct build_job *job);

/* Kills the job's processes. `ended` follows. */
void build_job_kill(struct build_job *job);

/* Kills a job that has not ended, without waiting and with no callback. Accepts NULL. */
void build_job_free(struct build_job *job);
