#include "server/contexts/introspection.h"

#include "support/timer.h"

enum {
    DEADLINE_MS = 30000
};

struct introspection_job {
    struct job job;
    const char *type;
    struct buffer content;
    introspection_callback *callback;
    void *arg;
    struct event *deadline; /* pending from the job's start */
};

static struct introspection_job *introspection_of(struct job *job)
{
    return CONTAINER_OF(job, struct introspection_job, job);
}

static void report_and_free(struct job *job, struct span reply, const struct error *err)
{
    struct introspection_job *introspection = introspection_of(job);
    introspection->callback(introspection->arg, reply, err);
    event_free(introspection->deadline);
    buffer_free(&introspection->content);
    free(introspection);
}

static void start(struct job *job)
{
    struct introspection_job *introspection = introspection_of(job);
    kernel_request(context_kernel(job->context), introspection->type,
                   (struct message){.content = buffer_span(&introspection->content)});
    timer_start(introspection->deadline, DEADLINE_MS);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct job *job = arg;
    kernel_interrupt(context_kernel(job->context));
}

/* Interrupts a running request. A queued request leaves the interrupt to the next job. */
static bool interrupt(struct job *job)
{
    bool is_running = evtimer_pending(introspection_of(job)->deadline, NULL);
    if (!is_running)
        return false;
    kernel_interrupt(context_kernel(job->context));
    return true;
}

static void on_request_finished(struct job *job, struct span reply)
{
    context_remove_job(job);
    if (reply.size > 0) {
        report_and_free(job, reply, NULL);
        return;
    }
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "The kernel gave no answer.");
    report_and_free(job, reply, &err);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    report_and_free(job, (struct span){0}, &failure->error);
}

struct job *introspection_submit(struct context *context, const char *type, struct span content,
                                 introspection_callback *callback, void *arg)
{
    static const struct job_ops ops = {
        .start = start,
        .request_finished = on_request_finished,
        .interrupt = interrupt,
        .fail = fail,
    };

    struct introspection_job *introspection = NEW(struct introspection_job);
    *introspection = (struct introspection_job){
        .job.ops = &ops,
        .type = type,
        .callback = callback,
        .arg = arg,
        .deadline = timer_new(context_event_base(context), on_deadline, &introspection->job),
    };
    buffer_add(&introspection->content, content.data, content.size);
    context_submit(context, &introspection->job);
    return &introspection->job;
}
