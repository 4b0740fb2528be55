/* A context's creation, properties and queue of jobs. context_lifecycle.c manages its kernel. */
#include "server/contexts/context.h"

#include "server/contexts/context_internal.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/timer.h"

/* The queue. */

void context_schedule_dispatch(struct context *context)
{
    event_active(context->dispatch_event, EV_TIMEOUT, 0);
}

static void dequeue(struct context *context, struct job *job)
{
    TAILQ_REMOVE(&context->queue, job, link);
    context->queue_length--;
}

static bool can_start_job(const struct context *context)
{
    return context->state == CONTEXT_READY && context->running == NULL &&
           kernel_is_idle(context->kernel);
}

/* Takes the context's next step, if it has one. See context_schedule_dispatch. */
static void dispatch(evutil_socket_t fd, short what, void *arg)
{
    struct context *context = arg;
    if (context->old_process.pid != 0)
        return;
    if (context->state == CONTEXT_CLOSING && context->kernel == NULL) {
        context->on_ended(context->arg, context);
        return;
    }

    struct job *next = TAILQ_FIRST(&context->queue);
    if (next == NULL)
        return;
    if (context->state == CONTEXT_STOPPED) {
        context_start_kernel(context);
    } else if (can_start_job(context)) {
        dequeue(context, next);
        context->running = next;
        next->ops->start(next);
    }
}

bool context_check_queue_limit(const struct context *context, struct error *err)
{
    int max_queue = context->settings->quotas.max_queue;
    if (max_queue != 0 && context->queue_length >= max_queue)
        return error_set(err, ERROR_LIMIT,
                         "%d requests are waiting for this context already (--max-queue)",
                         max_queue);
    return true;
}

void context_submit(struct context *context, struct job *job)
{
    job->context = context;
    TAILQ_INSERT_TAIL(&context->queue, job, link);
    context->queue_length++;
    context_schedule_dispatch(context);
}

void context_remove_job(struct job *job)
{
    struct context *context = job->context;
    if (job == context->running)
        context->running = NULL;
    else
        dequeue(context, job);
    context->last_used_at_ms = system_monotonic_ms();
    context_schedule_dispatch(context);
}

bool context_requeue_if_first_cell(struct job *job, const char *access_token)
{
    struct context *context = job->context;
    const struct first_cell_hook *hook = &context->settings->first_cell_hook;
    if (context->kernel_has_had_cell || hook->new_job == NULL)
        return false;
    context->kernel_has_had_cell = true;
    struct job *first = hook->new_job(hook->arg, context, access_token);
    if (first == NULL)
        return false;
    first->context = context;
    context_remove_job(job);
    TAILQ_INSERT_HEAD(&context->queue, job, link);
    TAILQ_INSERT_HEAD(&context->queue, first, link);
    context->queue_length += 2;
    return true;
}

bool context_kernel_has_had_cell(const struct context *context)
{
    return context->kernel_has_had_cell;
}

void context_fail_job(struct job *job, const struct job_failure *failure)
{
    context_remove_job(job);
    job->ops->fail(job, failure);
}

void context_end_input(struct context *context)
{
    /* Our own kernels have no quirks, but our Python takes the same character as ipykernel. */
    const struct language *language = context_language(context);
    const struct kernel_quirks *quirks =
        language->options.is_third_party ? language->quirks : kernel_quirks_find(language->name);
    bool has_end = quirks != NULL && quirks->end_of_input != NULL;
    kernel_send_input(context_kernel(context), span_of(has_end ? quirks->end_of_input : ""));
}

struct job *context_running_job(const struct context *context)
{
    return context->running;
}

struct job *context_next_queued_job(const struct context *context, const struct job *after)
{
    return after != NULL ? TAILQ_NEXT(after, link) : TAILQ_FIRST(&context->queue);
}

bool context_withdraw_job(struct job *job)
{
    if (job == job->context->running)
        return false;
    struct job_failure failure = {.name = "Interrupted"};
    error_set(&failure.error, ERROR_UNAVAILABLE,
              "The request was dropped, as its client had left.");
    context_fail_job(job, &failure);
    return true;
}

void context_fail_queue(struct context *context, const struct job_failure *failure)
{
    while (!TAILQ_EMPTY(&context->queue))
        context_fail_job(TAILQ_FIRST(&context->queue), failure);
}

/* Returns true if the job accepts the interrupt, in which case it may have freed itself. */
static bool try_interrupt(struct job *job)
{
    if (job->ops->interrupt == NULL)
        return false;
    return job->ops->interrupt(job);
}

void context_interrupt(struct context *context)
{
    if (context->running != NULL && try_interrupt(context->running))
        return;
    struct job *job;
    TAILQ_FOREACH(job, &context->queue, link)
        if (try_interrupt(job))
            return;
}

/* Creating and freeing. */

static void on_old_process_ended(struct child_watch *watch, pid_t pid,
                                 struct exit_status exit_status)
{
    context_schedule_dispatch(CONTAINER_OF(watch, struct context, old_process));
}

struct context *context_new(const struct context_settings *settings, struct language *language,
                            const char *cwd, struct limits limits, context_ended_callback *on_ended,
                            void *arg)
{
    struct context *context = NEW(struct context);
    *context = (struct context){
        .language = *language,
        .cwd = text_copy(cwd),
        .limits = limits,
        .settings = settings,
        .on_ended = on_ended,
        .arg = arg,
        .state = CONTEXT_STOPPED,
        .old_process.ended = on_old_process_ended,
        .queue = TAILQ_HEAD_INITIALIZER(context->queue),
        .last_used_at_ms = system_monotonic_ms(),
        .dispatch_event = timer_new(settings->supervisor->base, dispatch, context),
    };
    *language = (struct language){0};
    return context;
}

void context_free(struct context *context)
{
    struct job_failure failure = {.name = "ContextDeleted"};
    error_set(&failure.error, ERROR_UNAVAILABLE, "The context is gone.");
    if (context->running != NULL)
        context_fail_job(context->running,
                         context->kill_failure != NULL ? context->kill_failure : &failure);
    context_fail_queue(context, &failure);

    context_report_change(context, CONTEXT_FREED);
    kernel_free(context->kernel);
    reaper_unwatch(&context->old_process);
    event_free(context->dispatch_event);
    language_free(&context->language);
    free(context->cwd);
    json_decref(context->tools);
    free(context->unreported_death);
    list_free(&context->notices);
    free(context->kill_failure);
    free(context);
}

void context_assign_id(struct context *context, const char *id)
{
    if (id != NULL)
        snprintf(context->id, sizeof context->id, "%s", id);
    else
        random_uuid(context->id);
}

/* Properties. */

const char *context_id(const struct context *context)
{
    return context->id;
}

const char *context_cwd(const struct context *context)
{
    return context->cwd;
}

const struct language *context_language(const struct context *context)
{
    return &context->language;
}

struct limits context_limits(const struct context *context)
{
    return context->limits;
}

const struct context_settings *context_settings(const struct context *context)
{
    return context->settings;
}

struct event_base *context_event_base(const struct context *context)
{
    return context->settings->supervisor->base;
}

json_t *context_tools(const struct context *context)
{
    return context->tools;
}

void context_set_tools(struct context *context, json_t *tools)
{
    json_decref(context->tools);
    context->tools = json_incref(tools);
}

struct kernel *context_kernel(const struct context *context)
{
    return context->kernel;
}

static bool is_busy(const struct context *context)
{
    return context->state == CONTEXT_READY && context->running != NULL;
}

static bool has_job(const struct context *context)
{
    return context->running != NULL || context->queue_length > 0;
}

static const char *public_state_name(const struct context *context)
{
    static const char *const names[] = {
        [CONTEXT_STOPPED] = "stopped",     [CONTEXT_STARTING_FROM_POOL] = "starting",
        [CONTEXT_STARTING] = "starting",   [CONTEXT_READY] = "idle",
        [CONTEXT_RESTARTING] = "starting", [CONTEXT_CLOSING] = "stopped",
    };
    if (!is_busy(context))
        return names[context->state];
    return kernel_awaits_input(context->kernel) ? "waiting_for_input" : "busy";
}

struct context_status context_status(const struct context *context)
{
    return (struct context_status){
        .state = public_state_name(context),
        .is_busy = is_busy(context),
        .queue_length = context->queue_length,
        .execution_count = context->execution_count,
        .idle_ms = has_job(context) ? 0 : system_monotonic_ms() - context->last_used_at_ms,
    };
}

bool context_is_closed(const struct context *context)
{
    return context->state == CONTEXT_CLOSING;
}

bool context_is_unused(const struct context *context)
{
    return context->state == CONTEXT_READY && context->execution_count == 0 && !has_job(context);
}

/* What cells record. */

int context_next_execution_count(struct context *context)
{
    context->execution_count++;
    return context->execution_count;
}

char *context_take_unreported_death(struct context *context)
{
    char *death = context->unreported_death;
    context->unreported_death = NULL;
    return death;
}

struct list *context_notices(struct context *context)
{
    return &context->notices;
}

/* Saved state. */

void context_adopt_restored(struct context *context, int execution_count, const char *cwd)
{
    context->execution_count = execution_count;
    if (cwd != NULL)
        text_replace(&context->cwd, cwd);
}

struct context_checkpoint *context_checkpoint(struct context *context)
{
    return &context->checkpoint;
}

/* The tap. */

struct context_tap *context_tap(const struct context *context)
{
    return context->tap;
}

void context_set_tap(struct context *context, struct context_tap *tap)
{
    context->tap = tap;
}

void context_report_change(const struct context *context, enum context_change change)
{
    if (context->tap != NULL)
        context->tap->changed(context->tap, change);
}
