/*
 * The settings that all contexts share. A program fills them in once and gives them to registry_new
 * (registry.h). Everything that they point to is borrowed, and must outlive the registry.
 */
#pragma once

#include "common/metrics/metrics.h"
#include "server/contexts/language.h"

struct context;
struct job;

/* Bounds on time and resources. In each field, 0 means no limit. */
struct context_quotas {
    int timeout_ms;      /* for a cell whose request gives no timeout */
    int idle_timeout_ms; /* a context that has had no job for this long is deleted */
    int max_contexts;    /* open at one time */
    int max_queue;       /* jobs that wait in one context's queue */
    int max_output_mb;   /* of one cell's events */
    int tool_timeout_ms; /* for one tool call, if the cell's request gives none */

    /* For executions (execution.h). */
    int execution_retention_ms; /* how long one is kept after its end */
    int max_kept_executions;    /* that have ended, and whose events are kept */
    int max_kept_mb;            /* of all kept events together */

    struct limits limits; /* for a context whose request gives none */
};

/*
 * Lets a front end run a job (job.h) on each new kernel, just before that kernel's first cell. A
 * forked kernel does not count as new if its parent has had a cell.
 */
struct first_cell_hook {
    /*
     * Returns a new job that is in no queue, or NULL if there is nothing to do. The context runs
     * the job and then the cell, whether or not the job succeeded. `access_token` comes from the
     * cell's request; it may be NULL, and is valid only during the call.
     */
    struct job *(*new_job)(void *arg, struct context *context, const char *access_token);
    void *arg;
};

struct context_settings {
    const struct supervisor *supervisor;
    struct installation installation;
    const char *cwd; /* the default working directory; an absolute path */
    struct context_quotas quotas;
    struct first_cell_hook first_cell_hook; /* zeroed for none */
    struct metrics *metrics; /* NULL turns off both the metrics and the log lines of telemetry.h */
};
