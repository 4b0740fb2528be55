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

/* A message_builder, whose `arg` is a buffer that holds the content already. */
static void move_content(void *arg, struct buffer *metadata, struct buffer *content)
{
    AUTO(freep) struct buffer *built = arg;
    *content = *built;
}

static void start(struct job *job)
{
    struct introspection_job *introspection = introspection_of(job);
    struct kernel *kernel = context_kernel(job->context);
    if (introspection->content.size < LARGE_MESSAGE_SIZE) {
        kernel_request(kernel, introspection->type,
                       (struct message){.content = buffer_span(&introspection->content)});
    } else {
        struct buffer *content = NEW(struct buffer);
        *content = introspection->content;
        introspection->content = (struct buffer){0};
        kernel_request_large(kernel, introspection->type,
                             (struct message_builder){move_content, content});
    }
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

struct job *introspection_submit_buffer(struct context *context, const char *type,
                                        struct buffer *content, introspection_callback *callback,
                                        void *arg)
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
        .content = *content,
        .callback = callback,
        .arg = arg,
        .deadline = timer_new(context_event_base(context), on_deadline, &introspection->job),
    };
    *content = (struct buffer){0};
    context_submit(context, &introspection->job);
    return &introspection->job;
}

struct job *introspection_submit(struct context *context, const char *type, struct span content,
                                 introspection_callback *callback, void *arg)
{
    struct buffer copy = {0};
    buffer_add(&copy, content.data, content.size);
    return introspection_submit_buffer(context, type, &copy, callback, arg);
}
