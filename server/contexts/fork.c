#include "server/contexts/fork.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/timer.h"

struct fork {
    struct job job;
    struct registry *registry;
    readiness_known *known;
    void *arg;
    struct kernel *copy; /* until the new context has it */
    struct event *deadline;
};

static void fork_freep(struct fork **fork)
{
    kernel_free((*fork)->copy);
    event_free((*fork)->deadline);
    free(*fork);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    AUTO(fork_freep) struct fork *fork = CONTAINER_OF(job, struct fork, job);
    fork->known(fork->arg, NULL, &failure->error);
}

static void give_up(struct fork *fork, const struct error *err)
{
    context_release(&fork->job);
    fail(&fork->job, &(struct job_failure){.error = *err});
}

/* Fork handlers are the user's code, and may wait for a lock that a thread never gives back. */
static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct fork *fork = arg;
    kernel_interrupt(context_kernel(fork->job.context));
}

static bool request_fork(struct fork *fork, struct error *err)
{
    struct kernel *kernel = context_kernel(fork->job.context);
    const struct language *language = context_language(fork->job.context);
    if (!kernel_has_feature(kernel, "fork"))
        return error_set(err, ERROR_INVALID,
                         "The %s kernel cannot fork; cellrun's Python kernel can", language->name);

    /* Without a process, a kernel has nothing to tell an observer. */
    if (!registry_has_room(fork->registry, err) ||
        !kernel_new(registry_settings(fork->registry)->supervisor, language->options, NULL, NULL,
                    &fork->copy, err))
        return false;

    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "connection_file", span_of(kernel_connection_file(fork->copy)));
    kernel_request(kernel, "cellrun_fork_request",
                   (struct message){.content = buffer_span(&content)});
    timer_start(fork->deadline, KERNEL_FORK_DEADLINE_MS);
    return true;
}

static void start(struct job *job)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    struct error err;
    if (!request_fork(fork, &err))
        give_up(fork, &err);
}

static bool read_pid(struct span reply, pid_t *pid, struct error *err)
{
    struct span number = scan_member(reply, "pid");
    *pid = scan_type(number) == SCAN_NUMBER ? (pid_t)strtol(number.data, NULL, 10) : 0;
    if (*pid > 0)
        return true;
    AUTO(buffer_free) struct buffer why = {0};
    scan_decode(scan_member(reply, "evalue"), &why);
    return error_set(err, ERROR_SYSTEM, "%s",
                     why.size > 0 ? buffer_text(&why) : "it was interrupted");
}

static void on_copy_known(void *arg, struct context *context, const struct error *err)
{
    AUTO(fork_freep) struct fork *fork = arg;
    struct error explained;
    if (err != NULL && err->kind == ERROR_SYSTEM)
        error_set(&explained, ERROR_SYSTEM,
                  "The fork failed, and the original is unharmed. A lock that one of its threads "
                  "held can cause this. %s",
                  err->text);
    fork->known(fork->arg, context, err != NULL && err->kind == ERROR_SYSTEM ? &explained : err);
}

static void on_finished(struct job *job, struct span reply)
{
    struct fork *fork = CONTAINER_OF(job, struct fork, job);
    pid_t pid;
    struct context *context;
    struct error err;
    if (read_pid(reply, &pid, &err) &&
        registry_create_like(fork->registry, job->context, &context, &err)) {
        struct kernel *copy = fork->copy;
        fork->copy = NULL;
        if (context_adopt_copy(context, job->context, copy, pid, &err)) {
            evtimer_del(fork->deadline);
            context_release(job);
            readiness_await(context, on_copy_known, fork);
            return;
        }
    }
    error_wrap(&err, "The fork failed");
    give_up(fork, &err);
}

void fork_submit(struct registry *registry, struct context *original, readiness_known *known,
                 void *arg)
{
    static const struct job_kind kind = {.start = start, .finished = on_finished, .fail = fail};

    struct fork *fork = NEW(struct fork);
    *fork = (struct fork){
        .job = {.kind = &kind},
        .registry = registry,
        .known = known,
        .arg = arg,
        .deadline = timer_new(context_base(original), on_deadline, fork),
    };
    context_submit(original, &fork->job);
}
