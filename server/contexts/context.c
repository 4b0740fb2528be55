#include "server/contexts/context.h"

#include "server/contexts/telemetry.h"
#include "support/memory.h"
#include "support/system.h"
#include "support/timer.h"

enum context_state {
    CONTEXT_DORMANT, /* no kernel */
    CONTEXT_STARTING,
    CONTEXT_SERVING,
    CONTEXT_RESTARTING, /* waiting for the old kernel to die, and for its last output */
    CONTEXT_CLOSING,    /* the same, and none will follow */
};

struct context {
    char id[UUID_SIZE];
    struct language language;
    char *cwd;
    struct limits limits;
    const struct interpreter_settings *settings;
    context_ended *ended;
    void *arg;

    enum context_state state;
    struct kernel *kernel;
    struct child_watch predecessor; /* until that process has ended, it holds its ports and locks */
    int64_t kernel_asked_at_us;
    bool has_served;
    bool has_had_a_cell;  /* this kernel */
    bool may_start_again; /* the fault may be a spare's or a template's, and not Python's */
    int execution_count;
    char *unreported_death;
    struct job_failure *verdict; /* for the current job, once a killed kernel's output is in */

    struct job *current;
    TAILQ_HEAD(, job) waiting;
    int waiting_count;
    int64_t used_at_ms;
    struct event *wake; /* runs advance, so that no job starts inside its caller */
};

static void wake(struct context *context)
{
    event_active(context->wake, EV_TIMEOUT, 0);
}

static void dequeue(struct context *context, struct job *job)
{
    TAILQ_REMOVE(&context->waiting, job, link);
    context->waiting_count--;
}

static void fail_job(struct job *job, const struct job_failure *failure)
{
    context_release(job);
    job->kind->fail(job, failure);
}

static void fail_waiting(struct context *context, const struct job_failure *failure)
{
    while (!TAILQ_EMPTY(&context->waiting))
        fail_job(TAILQ_FIRST(&context->waiting), failure);
}

static void drop_kernel(struct context *context)
{
    kernel_free(context->kernel);
    context->kernel = NULL;
    context->execution_count = 0;
}

/*
 * Nothing starts another kernel until a new job asks, so a kernel that cannot
 * start makes no loop.
 */
static void fail_start(struct context *context, const char *why)
{
    struct job_failure failure = {.name = "KernelStartError"};
    error_set(&failure.error, ERROR_SYSTEM, "The %s kernel did not start: %s",
              context->language.name, why);
    journal_kernel_failed(context, why);
    drop_kernel(context);
    context->state = context->has_served ? CONTEXT_DORMANT : CONTEXT_CLOSING;
    fail_waiting(context, &failure);
    wake(context);
}

static void on_ready(void *arg)
{
    struct context *context = arg;
    context->state = CONTEXT_SERVING;
    context->has_served = true;
    wake(context);
    journal_kernel_ready(context, context->kernel_asked_at_us);
}

static void on_output(void *arg, const struct message *message)
{
    struct job *job = ((struct context *)arg)->current;
    if (job->kind->output != NULL)
        job->kind->output(job, message);
}

static void on_printed(void *arg, struct span text)
{
    struct job *job = ((struct context *)arg)->current;
    if (job->kind->printed != NULL)
        job->kind->printed(job, text);
}

static void on_asked(void *arg, struct span content)
{
    struct context *context = arg;
    if (context->current->kind->asked != NULL)
        context->current->kind->asked(context->current, content);
    else
        kernel_send_input(context->kernel, span_of(""));
}

static void on_finished(void *arg, struct span reply)
{
    struct context *context = arg;
    context->current->kind->finished(context->current, reply);
}

static void start_kernel(struct context *context, bool again);

static void on_died_starting(struct context *context, const char *why)
{
    if (context->may_start_again) {
        drop_kernel(context);
        start_kernel(context, true);
    } else {
        AUTO(freep) char *sentence = text_format("it %s", why);
        fail_start(context, sentence);
    }
}

static void on_died_serving(struct context *context, const char *how)
{
    bool lacked_memory = kernel_take_oom_kill(context->kernel);
    AUTO(freep)
    char *why = lacked_memory
                    ? text_format("ran out of memory (memory_mb is %d)", context->limits.memory_mb)
                    : text_copy(how);
    journal_kernel_lost(context,
                        lacked_memory                               ? "out_of_memory"
                        : kernel_ignored_interrupt(context->kernel) ? "ignored_interrupt"
                                                                    : "died",
                        why);
    if (context->current == NULL || !context->current->has_audience) {
        free(context->unreported_death);
        context->unreported_death = text_copy(why);
    }
    drop_kernel(context);
    context->state = CONTEXT_DORMANT;
    if (context->current == NULL)
        return;

    struct job_failure failure = {.name = lacked_memory ? "OutOfMemory" : "ContextRestarting"};
    error_set(&failure.error, ERROR_SYSTEM,
              "The kernel %s. The context is restarting, and its state is lost.", why);
    fail_job(context->current, &failure);
    start_kernel(context, false); /* the next cell is likely on its way */
}

static void on_died_as_planned(struct context *context)
{
    drop_kernel(context);
    if (context->current != NULL)
        fail_job(context->current, context->verdict);
    if (context->state == CONTEXT_RESTARTING)
        start_kernel(context, false);
}

static void on_died(void *arg, const char *why)
{
    struct context *context = arg;
    if (context->state == CONTEXT_STARTING)
        on_died_starting(context, why);
    else if (context->state == CONTEXT_SERVING)
        on_died_serving(context, why);
    else
        on_died_as_planned(context);
    wake(context);
}

static const struct kernel_observer observer = {on_ready, on_output,   on_printed,
                                                on_asked, on_finished, on_died};

static void start_kernel(struct context *context, bool again)
{
    context->state = CONTEXT_STARTING;
    context->has_had_a_cell = false;
    context->may_start_again = !again && context->language.pool != NULL;
    context->kernel_asked_at_us = system_monotonic_us();
    struct error err;
    if (language_start_kernel(&context->language, context->settings->supervisor, context->cwd,
                              again, &observer, context, &context->kernel, &err))
        kernel_set_limits(context->kernel, context->limits);
    else
        fail_start(context, err.text);
}

bool context_adopt_copy(struct context *context, const struct context *original,
                        struct kernel *kernel, pid_t pid, struct error *err)
{
    context->state = CONTEXT_STARTING;
    context->kernel = kernel;
    context->execution_count = original->execution_count;
    context->has_had_a_cell = original->has_had_a_cell;
    if (original->unreported_death != NULL)
        context->unreported_death = text_copy(original->unreported_death);
    context->kernel_asked_at_us = system_monotonic_us();
    kernel_set_observer(kernel, &observer, context);
    kernel_set_limits(kernel, context->limits);
    if (kernel_adopt(kernel, pid, KERNEL_FORK_DEADLINE_MS, err))
        return true;
    fail_start(context, err->text);
    return false;
}

static void on_predecessor_ended(struct child_watch *watch, pid_t pid,
                                 struct exit_status exit_status)
{
    wake(CONTAINER_OF(watch, struct context, predecessor));
}

static void advance(evutil_socket_t fd, short what, void *arg)
{
    struct context *context = arg;
    if (context->predecessor.pid != 0)
        return;
    struct job *next = TAILQ_FIRST(&context->waiting);
    if (context->state == CONTEXT_CLOSING && context->kernel == NULL) {
        context->ended(context->arg, context);
    } else if (next != NULL && context->state == CONTEXT_DORMANT) {
        start_kernel(context, false);
    } else if (next != NULL && context->state == CONTEXT_SERVING && context->current == NULL &&
               kernel_is_idle(context->kernel)) {
        dequeue(context, next);
        context->current = next;
        next->kind->start(next);
    }
}

struct context *context_new(const struct interpreter_settings *settings, struct language *language,
                            const char *cwd, struct limits limits, context_ended *ended, void *arg)
{
    struct context *context = NEW(struct context);
    *context = (struct context){
        .language = *language,
        .cwd = text_copy(cwd),
        .limits = limits,
        .settings = settings,
        .predecessor.ended = on_predecessor_ended,
        .used_at_ms = system_monotonic_ms(),
        .ended = ended,
        .arg = arg,
        .waiting = TAILQ_HEAD_INITIALIZER(context->waiting),
        .wake = timer_new(settings->supervisor->base, advance, context),
    };
    *language = (struct language){0};
    return context;
}

void context_free(struct context *context)
{
    struct job_failure failure = {.name = "ContextDeleted"};
    error_set(&failure.error, ERROR_UNAVAILABLE, "The context is gone.");
    if (context->current != NULL)
        fail_job(context->current, context->verdict != NULL ? context->verdict : &failure);
    fail_waiting(context, &failure);

    kernel_free(context->kernel);
    reaper_unwatch(&context->predecessor);
    event_free(context->wake);
    language_free(&context->language);
    free(context->cwd);
    free(context->unreported_death);
    free(context->verdict);
    free(context);
}

void context_name(struct context *context)
{
    random_uuid(context->id);
}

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

const struct interpreter_settings *context_settings(const struct context *context)
{
    return context->settings;
}

struct context_status context_status(const struct context *context)
{
    static const char *const names[] = {
        [CONTEXT_DORMANT] = "stopped", [CONTEXT_STARTING] = "starting",
        [CONTEXT_SERVING] = "idle",    [CONTEXT_RESTARTING] = "starting",
        [CONTEXT_CLOSING] = "stopped",
    };
    bool is_busy = context->state == CONTEXT_SERVING && context->current != NULL;
    bool has_job = context->current != NULL || context->waiting_count > 0;
    return (struct context_status){
        .state = !is_busy                               ? names[context->state]
                 : kernel_awaits_input(context->kernel) ? "waiting_for_input"
                                                        : "busy",
        .is_busy = is_busy,
        .queue_length = context->waiting_count,
        .execution_count = context->execution_count,
        .idle_ms = has_job ? 0 : system_monotonic_ms() - context->used_at_ms,
    };
}

bool context_has_room(const struct context *context, struct error *err)
{
    int most = context->settings->policy.max_queue;
    return most == 0 || context->waiting_count < most ||
           error_set(err, ERROR_LIMIT,
                     "%d requests are waiting for this context already (--max-queue)", most);
}

bool context_is_closed(const struct context *context)
{
    return context->state == CONTEXT_CLOSING;
}

bool context_is_unused(const struct context *context)
{
    return context->state == CONTEXT_SERVING && context->execution_count == 0 &&
           context->current == NULL && TAILQ_EMPTY(&context->waiting);
}

void context_submit(struct context *context, struct job *job)
{
    job->context = context;
    TAILQ_INSERT_TAIL(&context->waiting, job, link);
    context->waiting_count++;
    wake(context);
}

void context_release(struct job *job)
{
    struct context *context = job->context;
    if (job == context->current)
        context->current = NULL;
    else
        dequeue(context, job);
    context->used_at_ms = system_monotonic_ms();
    wake(context);
}

static void pass_verdict(struct context *context, const char *name, const char *why)
{
    if (context->verdict == NULL)
        context->verdict = NEW(struct job_failure);
    context->verdict->name = name;
    error_set(&context->verdict->error, ERROR_UNAVAILABLE, "%s", why);
}

void context_interrupt(struct context *context)
{
    struct job *job = context->current;
    if (job != NULL && job->kind->interrupt != NULL && job->kind->interrupt(job))
        return;
    TAILQ_FOREACH(job, &context->waiting, link)
        if (job->kind->interrupt != NULL && job->kind->interrupt(job))
            return;
}

/* A kernel that has had no job yet is as good as a new one, unless it is a fork. */
static bool needs_new_kernel(const struct context *context)
{
    return context->state == CONTEXT_SERVING
               ? context->predecessor.pid == 0
               : context->state == CONTEXT_STARTING && context->execution_count > 0;
}

/*
 * A process takes milliseconds to die. With no output to wait for, the next starts meanwhile. This
 * is for the pool's kernels: another may need the old one's ports or locks in order to start.
 */
static void replace_idle_kernel(struct context *context)
{
    kernel_abandon(context->kernel, &context->predecessor);
    drop_kernel(context);
    start_kernel(context, false);
}

void context_restart(struct context *context, const char *cause)
{
    pass_verdict(context, "ContextRestarting", "The context was restarted, and its state is lost.");
    for (struct job *job = TAILQ_FIRST(&context->waiting), *next; job != NULL; job = next) {
        next = TAILQ_NEXT(job, link);
        if (!job->kind->outlives_restart)
            fail_job(job, context->verdict);
    }
    free(context_take_unreported_death(context));
    if (!needs_new_kernel(context))
        return;

    journal_kernel_lost(context, cause, "");
    if (context->current == NULL && context->language.pool != NULL) {
        replace_idle_kernel(context);
    } else {
        context->state = CONTEXT_RESTARTING;
        kernel_kill(context->kernel, "was restarted");
    }
}

void context_close(struct context *context, const char *error_name, const char *why)
{
    if (context->state == CONTEXT_CLOSING)
        return;
    context->state = CONTEXT_CLOSING;
    pass_verdict(context, error_name, why);
    fail_waiting(context, context->verdict);
    if (context->kernel != NULL)
        kernel_kill(context->kernel, "was stopped");
    wake(context);
}

struct event_base *context_base(const struct context *context)
{
    return context->settings->supervisor->base;
}

struct kernel *context_kernel(const struct context *context)
{
    return context->kernel;
}

void context_give_way(struct job *job, struct job *other)
{
    struct context *context = other->context = job->context;
    context_release(job);
    TAILQ_INSERT_HEAD(&context->waiting, job, link);
    TAILQ_INSERT_HEAD(&context->waiting, other, link);
    context->waiting_count += 2;
}

bool context_claim_first_cell(struct context *context)
{
    bool is_first = !context->has_had_a_cell;
    context->has_had_a_cell = true;
    return is_first;
}

int context_count_execution(struct context *context)
{
    return ++context->execution_count;
}

char *context_take_unreported_death(struct context *context)
{
    char *death = context->unreported_death;
    context->unreported_death = NULL;
    return death;
}
