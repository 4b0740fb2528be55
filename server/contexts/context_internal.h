/*
 * The inside of a context (context.h), shared by its two source files and by nothing else.
 * context.c keeps the queue of jobs, and context_lifecycle.c starts, replaces and stops the kernel.
 */
#pragma once

#include "server/contexts/context_tap.h"

/* Only set_state in context_lifecycle.c changes a context's state. */
enum context_state {
    /* There is no kernel. The next job starts one. A new context begins here. */
    CONTEXT_STOPPED,

    /*
     * A kernel from Python's pool is starting. If it dies, a spare kernel or the fork server may be
     * at fault rather than Python, so the context tries once more with a cold start.
     */
    CONTEXT_STARTING_FROM_POOL,

    /* A kernel is starting. If it dies, the queued jobs fail. */
    CONTEXT_STARTING,

    /* The kernel takes requests. Jobs start only in this state. */
    CONTEXT_READY,

    /* The kernel has been killed. A new one starts once it is dead and its last output is in. */
    CONTEXT_RESTARTING,

    /* The kernel, if any, has been killed, and none will follow. This state is final. */
    CONTEXT_CLOSING,
};

struct context {
    char id[UUID_SIZE];
    struct language language;
    char *cwd;
    struct limits limits;
    json_t *tools;
    const struct context_settings *settings;
    context_ended_callback *on_ended;
    void *arg;

    enum context_state state;
    bool has_been_ready;    /* with any kernel; if not, a failure to start closes the context */
    char *unreported_death; /* see context_take_unreported_death */
    struct list notices;
    struct context_tap *tap;
    struct context_checkpoint checkpoint;

    /*
     * Watches a killed kernel whose replacement is already starting. No job starts until the old
     * process has exited, because until then it holds its ports and file locks.
     */
    struct child_watch old_process;

    /* The current kernel. */
    struct kernel *kernel;
    int64_t kernel_requested_at_us;
    bool kernel_has_had_cell;
    int execution_count;

    /* The jobs. */
    struct job *running;
    TAILQ_HEAD(, job) queue;
    int queue_length;
    int64_t last_used_at_ms;
    struct event *dispatch_event;

    /*
     * The error from the latest restart or close; NULL before the first. The running job fails with
     * this error only after the killed kernel's last output has been delivered.
     */
    struct job_failure *kill_failure;
};

/*
 * Has the event loop take the context's next step: start a kernel, start a job, or report that the
 * context has ended. The step is deferred so that no job starts inside the call that queued it.
 */
void context_schedule_dispatch(struct context *context);

/* Removes a queued or running job from its context, and calls the job's `fail`. */
void context_fail_job(struct job *job, const struct job_failure *failure);

/* Fails every queued job, but not the running one. */
void context_fail_queue(struct context *context, const struct job_failure *failure);

/* Starts a kernel for a context that has none. If the kernel fails to start, the queue fails. */
void context_start_kernel(struct context *context);

/* Tells the tap, if there is one. */
void context_report_change(const struct context *context, enum context_change change);
