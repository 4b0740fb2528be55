#include "server/contexts/fork.h"

#include "protocol/emit.h"
#include "protocol/scan.h"
#include "support/timer.h"

struct fork_job {
    struct job job; /* in the original context */
    struct registry *registry;
    readiness_callback *callback;
    void *arg;
    struct kernel *child_kernel; /* owned here until the new context takes it */
    struct context *child;       /* the new context, while its kernel starts; else NULL */
    struct event *deadline;

    /* Identify the original and its kernel while the child starts, since either may end meanwhile.
     */
    char *original_id;
    char *original_connection_file;

    bool is_cancelled;
};

static void report_and_free(struct fork_job *fork, struct context *child, const struct error *err)
{
    fork->callback(fork->arg, child, err);
    kernel_free(fork->child_kernel);
    event_free(fork->deadline);
    free(fork->original_id);
    free(fork->original_connection_file);
    free(fork);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    report_and_free(CONTAINER_OF(job, struct fork_job, job), NULL, &failure->error);
}

/*
 * Interrupts a fork that takes too long. At-fork handlers are the user's code, and may wait for a
 * lock that another thread never releases.
 */
static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct fork_job *fork = arg;
    kernel_interrupt(context_kernel(fork->job.context));
}

/* Makes a connection file for the child, and asks the original kernel to fork. */
static bool send_fork_request(struct fork_job *fork, struct error *err)
{
    struct kernel *kernel = context_kernel(fork->job.context);
    const struct language *language = context_language(fork->job.context);
    if (!kernel_has_feature(kernel, "fork"))
        return error_set(err, ERROR_INVALID,
                         "The %s kernel cannot fork; cellrun's Python kernel can", language->name);
    if (!registry_check_can_create(fork->registry, err))
        return false;

    /* The child's kernel object needs no observer yet, as it is silent until it has a process. */
    const struct supervisor *supervisor = registry_settings(fork->registry)->supervisor;
    if (!kernel_new(supervisor, language->options, NULL, NULL, &fork->child_kernel, err))
        return false;

    AUTO(buffer_free) struct buffer content = {0};
    emit_object_of(&content, "connection_file",
                   span_of(kernel_connection_file(fork->child_kernel)));
    kernel_request(kernel, "cellrun_fork_request",
                   (struct message){.content = buffer_span(&content)});
    timer_start(fork->deadline, KERNEL_FORK_DEADLINE_MS);
    return true;
}

static void start(struct job *job)
{
    struct fork_job *fork = CONTAINER_OF(job, struct fork_job, job);
    struct error err;
    if (!send_fork_request(fork, &err)) {
        context_remove_job(job);
        report_and_free(fork, NULL, &err);
    }
}

/* Reads the child's pid from the kernel's reply, or else fails with the error in the reply. */
static bool read_child_pid(struct span reply, pid_t *pid, struct error *err)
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

/* Creates the context for the process that the kernel's reply names. */
static bool create_child_context(struct fork_job *fork, struct span reply, struct context **child,
                                 struct error *err)
{
    const struct context *original = fork->job.context;
    pid_t pid;
    if (!read_child_pid(reply, &pid, err))
        return false;
    if (!registry_create_for_fork(fork->registry, original, child, err))
        return false;

    struct kernel *kernel = fork->child_kernel;
    fork->child_kernel = NULL;
    return context_adopt_fork(*child, original, kernel, pid, err);
}

/*
 * Says why the child did not start. Until the child has a cgroup of its own it is in the original
 * kernel's, and so it is killed if that kernel ends.
 */
static void explain_failed_start(const struct fork_job *fork, const struct error *cause,
                                 struct error *err)
{
    struct context *original;
    if (!registry_find(fork->registry, fork->original_id, &original, err)) {
        error_set(err, ERROR_UNAVAILABLE, "The context was deleted.");
        return;
    }
    const struct kernel *kernel = context_kernel(original);
    if (kernel == NULL ||
        strcmp(kernel_connection_file(kernel), fork->original_connection_file) != 0)
        error_set(err, ERROR_UNAVAILABLE,
                  "The context was restarted, or its kernel died, during the fork.");
    else
        error_set(err, ERROR_SYSTEM,
                  "The fork failed, and the original is unharmed. A lock that one of its threads "
                  "held can cause this. %s",
                  cause->text);
}

static void on_child_ready(void *arg, struct context *child, const struct error *err)
{
    struct error explained;
    if (err != NULL && err->kind == ERROR_SYSTEM) {
        explain_failed_start(arg, err, &explained);
        err = &explained;
    }
    report_and_free(arg, child, err);
}

static void on_request_finished(struct job *job, struct span reply)
{
    struct fork_job *fork = CONTAINER_OF(job, struct fork_job, job);
    struct context *child;
    struct error err;
    if (!create_child_context(fork, reply, &child, &err)) {
        error_wrap(&err, "The fork failed");
        context_remove_job(job);
        report_and_free(fork, NULL, &err);
        return;
    }

    /* The original context goes on to its next job while the child starts. */
    evtimer_del(fork->deadline);
    fork->original_id = text_copy(context_id(job->context));
    fork->original_connection_file =
        text_copy(kernel_connection_file(context_kernel(job->context)));
    context_remove_job(job);
    fork->child = child;
    readiness_await(child, on_child_ready, fork);
    if (fork->is_cancelled)
        context_abandon(child);
}

struct fork_job *fork_submit(struct registry *registry, struct context *original,
                             readiness_callback *callback, void *arg)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .fail = fail,
    };

    struct fork_job *fork = NEW(struct fork_job);
    *fork = (struct fork_job){
        .job.ops = &ops,
        .registry = registry,
        .callback = callback,
        .arg = arg,
        .deadline = timer_new(context_event_base(original), on_deadline, fork),
    };
    context_submit(original, &fork->job);
    return fork;
}

void fork_cancel(struct fork_job *fork)
{
    if (fork->child != NULL)
        context_abandon(fork->child);
    else if (!context_withdraw_job(&fork->job))
        fork->is_cancelled = true; /* the kernel is forking, and only its reply names the copy */
}
