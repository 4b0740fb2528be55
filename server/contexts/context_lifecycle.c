/*
 * A context's state machine: starts the kernel, passes its messages to the running job, and
 * replaces the kernel when it dies or is restarted. context_internal.h describes the states.
 */
#include "server/contexts/context_internal.h"
#include "server/contexts/telemetry.h"
#include "support/memory.h"
#include "support/system.h"

static void start_kernel(struct context *context, bool is_retry);

static void set_state(struct context *context, enum context_state state)
{
    context->state = state;
    if (state == CONTEXT_READY)
        context->has_been_ready = true;
}

static bool is_starting(const struct context *context)
{
    return context->state == CONTEXT_STARTING || context->state == CONTEXT_STARTING_FROM_POOL;
}

static void free_kernel(struct context *context)
{
    kernel_free(context->kernel);
    context->kernel = NULL;
    context->execution_count = 0;
    context->checkpoint.execution_count = 0;
}

/*
 * Fails the queued jobs because the kernel did not start. Only a new job starts another kernel, so
 * a kernel that can never start does not cause a restart loop.
 */
static void fail_start(struct context *context, const char *why)
{
    struct job_failure failure = {.name = "KernelStartError"};
    error_set(&failure.error, ERROR_SYSTEM, "The %s kernel did not start: %s",
              context->language.name, why);
    telemetry_kernel_failed(context, why);
    free_kernel(context);
    set_state(context, context->has_been_ready ? CONTEXT_STOPPED : CONTEXT_CLOSING);
    context_fail_queue(context, &failure);
    context_report_change(context, CONTEXT_KERNEL_FAILED);
    context_schedule_dispatch(context);
}

/* The kernel's callbacks. Output, prompts and replies come only while a job is running. */

static void on_ready(void *arg)
{
    struct context *context = arg;
    set_state(context, CONTEXT_READY);
    context_schedule_dispatch(context);
    telemetry_kernel_ready(context, context->kernel_requested_at_us);
    context_report_change(context, CONTEXT_KERNEL_READY);
}

static void on_published(void *arg, const struct message *message)
{
    const struct context *context = arg;
    if (context->tap != NULL)
        context->tap->published(context->tap, message);
}

static void on_iopub_message(void *arg, const struct message *message)
{
    struct context *context = arg;
    struct job *job = context->running;
    if (job->ops->iopub_message != NULL)
        job->ops->iopub_message(job, message);
}

static void on_raw_stdout(void *arg, struct span text)
{
    struct context *context = arg;
    struct job *job = context->running;
    if (job->ops->raw_stdout != NULL)
        job->ops->raw_stdout(job, text);
}

static void on_input_requested(void *arg, struct span content)
{
    struct context *context = arg;
    struct job *job = context->running;
    if (job->ops->input_requested != NULL)
        job->ops->input_requested(job, content);
    else
        kernel_send_input(context->kernel, span_of(""));
}

static void on_request_finished(void *arg, struct span reply)
{
    struct context *context = arg;
    struct job *job = context->running;
    job->ops->request_finished(job, reply);
}

/* Returns the `cause` that the log and the metrics give for a kernel's unplanned death. */
static const char *death_cause(const struct kernel *kernel, bool was_oom_killed)
{
    if (was_oom_killed)
        return "out_of_memory";
    if (kernel_ignored_interrupt(kernel))
        return "ignored_interrupt";
    return "died";
}

/* Handles the death of a kernel that was ready, and that the context did not kill. */
static void handle_unplanned_death(struct context *context, const char *how)
{
    AUTO(freep) char *exceeded_limit = kernel_take_oom_kill(context->kernel);
    bool was_oom_killed = exceeded_limit != NULL;
    AUTO(freep) char *why = NULL;
    if (was_oom_killed)
        why = text_format("ran out of memory (%s), and %s", exceeded_limit, how);
    else
        why = text_copy(how);

    telemetry_kernel_lost(context, death_cause(context->kernel, was_oom_killed), why);
    if (context->running == NULL || !context->running->has_client) {
        free(context->unreported_death);
        context->unreported_death = text_copy(why);
    }
    free_kernel(context);
    set_state(context, CONTEXT_STOPPED);
    bool is_in_use = context->running != NULL || context->tap != NULL;
    if (context->running != NULL) {
        struct job_failure failure = {.name = was_oom_killed ? "OutOfMemory" : "ContextRestarting"};
        error_set(&failure.error, ERROR_SYSTEM,
                  "The kernel %s. The context is restarting, and its state is lost.", why);
        context_fail_job(context->running, &failure);
    }
    context_report_change(context, CONTEXT_KERNEL_DIED);

    /* A context that is in use will probably get another cell soon. */
    if (is_in_use)
        context_start_kernel(context);
}

/* Handles the death of a kernel that context_restart or context_close has killed. */
static void handle_planned_death(struct context *context)
{
    free_kernel(context);
    if (context->running != NULL)
        context_fail_job(context->running, context->kill_failure);
    if (context->state == CONTEXT_RESTARTING)
        context_start_kernel(context);
}

static void on_died(void *arg, const char *how)
{
    struct context *context = arg;
    if (context->state == CONTEXT_STARTING_FROM_POOL) {
        free_kernel(context);
        start_kernel(context, true);
    } else if (context->state == CONTEXT_STARTING) {
        AUTO(freep) char *why = text_format("it %s", how);
        fail_start(context, why);
    } else if (context->state == CONTEXT_READY) {
        handle_unplanned_death(context, how);
    } else {
        handle_planned_death(context);
    }
    context_schedule_dispatch(context);
}

static const struct kernel_observer observer = {
    .ready = on_ready,
    .output = on_iopub_message,
    .published = on_published,
    .raw_stdout = on_raw_stdout,
    .input_requested = on_input_requested,
    .finished = on_request_finished,
    .died = on_died,
};

/* Starting a kernel. */

/* Starts a kernel. `is_retry` says that one from the pool has just died while it was starting. */
static void start_kernel(struct context *context, bool is_retry)
{
    bool can_retry = context->language.pool != NULL && !is_retry;
    set_state(context, can_retry ? CONTEXT_STARTING_FROM_POOL : CONTEXT_STARTING);
    context->kernel_has_had_cell = false;
    context->kernel_requested_at_us = system_monotonic_us();

    struct error err;
    if (!language_start_kernel(&context->language, context->settings->supervisor, context->cwd,
                               is_retry, &observer, context, &context->kernel, &err)) {
        fail_start(context, err.text);
        return;
    }
    kernel_set_limits(context->kernel, context->limits);
}

void context_start_kernel(struct context *context)
{
    start_kernel(context, false);
}

bool context_adopt_fork(struct context *context, const struct context *original,
                        struct kernel *kernel, pid_t pid, struct error *err)
{
    set_state(context, CONTEXT_STARTING);
    context->kernel = kernel;
    context->execution_count = original->execution_count;
    context->kernel_has_had_cell = original->kernel_has_had_cell;
    if (original->unreported_death != NULL)
        context->unreported_death = text_copy(original->unreported_death);
    context->kernel_requested_at_us = system_monotonic_us();

    kernel_set_observer(kernel, &observer, context);
    kernel_set_limits(kernel, context->limits);
    if (!kernel_adopt(kernel, pid, KERNEL_FORK_DEADLINE_MS, err)) {
        fail_start(context, err->text);
        return false;
    }
    return true;
}

/* Restarting and closing. */

static void set_kill_failure(struct context *context, const char *name, const char *message)
{
    if (context->kill_failure == NULL)
        context->kill_failure = NEW(struct job_failure);
    context->kill_failure->name = name;
    error_set(&context->kill_failure->error, ERROR_UNAVAILABLE, "%s", message);
}

/*
 * Returns true if a restart must replace the kernel. A kernel on which no job can have started yet
 * is as good as a new one, unless it is a fork that has inherited its parent's state.
 */
static bool restart_needs_new_kernel(const struct context *context)
{
    if (context->state == CONTEXT_READY)
        return context->old_process.pid == 0;
    return is_starting(context) && context->execution_count > 0;
}

/*
 * Kills a kernel that has no running job, and starts the next without waiting the milliseconds that
 * a process takes to die. Only kernels from the pool are replaced this way, because a kernel of
 * another kind may need the old one's ports or locks in order to start.
 */
static void replace_idle_kernel(struct context *context)
{
    kernel_abandon(context->kernel, &context->old_process);
    free_kernel(context);
    context_start_kernel(context);
}

void context_restart(struct context *context, const char *cause)
{
    set_kill_failure(context, "ContextRestarting",
                     "The context was restarted, and its state is lost.");
    for (struct job *job = TAILQ_FIRST(&context->queue), *next; job != NULL; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!job->ops->survives_restart)
            context_fail_job(job, context->kill_failure);
    }
    free(context_take_unreported_death(context));
    if (!restart_needs_new_kernel(context))
        return;

    telemetry_kernel_lost(context, cause, "");
    context_report_change(context, CONTEXT_KERNEL_RESTARTED);
    if (context->running == NULL && context->language.pool != NULL) {
        replace_idle_kernel(context);
    } else {
        set_state(context, CONTEXT_RESTARTING);
        kernel_kill(context->kernel, "was restarted");
    }
}

void context_close(struct context *context, const char *error_name, const char *message)
{
    if (context->state == CONTEXT_CLOSING)
        return;
    set_state(context, CONTEXT_CLOSING);
    set_kill_failure(context, error_name, message);
    context_fail_queue(context, context->kill_failure);
    if (context->kernel != NULL)
        kernel_kill(context->kernel, "was stopped");
    context_schedule_dispatch(context);
}

void context_abandon(struct context *context)
{
    if (context->state == CONTEXT_CLOSING)
        return;
    telemetry_context_event(context, "context_deleted", "", "abandoned");
    context_close(context, "ContextDeleted", "The context was deleted, as its client had left.");
}
