#include "server/contexts/introspection.h"

#include "support/timer.h"

enum {
    DEADLINE_MS = 30000
};

struct inquiry {
    struct job job;
    const char *type;
    struct buffer content;
    inquiry_answered *answered;
    void *arg;
    struct event *deadline;
};

static void conclude(struct job *job, struct span reply, const struct error *err)
{
    AUTO(freep) struct inquiry *inquiry = CONTAINER_OF(job, struct inquiry, job);
    inquiry->answered(inquiry->arg, reply, err);
    event_free(inquiry->deadline);
    buffer_free(&inquiry->content);
}

static void start(struct job *job)
{
    struct inquiry *inquiry = CONTAINER_OF(job, struct inquiry, job);
    kernel_request(context_kernel(job->context), inquiry->type,
                   (struct message){.content = buffer_span(&inquiry->content)});
    timer_start(inquiry->deadline, DEADLINE_MS);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct job *job = arg;
    kernel_interrupt(context_kernel(job->context));
}

static bool interrupt(struct job *job)
{
    struct inquiry *inquiry = CONTAINER_OF(job, struct inquiry, job);
    bool has_started = evtimer_pending(inquiry->deadline, NULL);
    if (has_started)
        kernel_interrupt(context_kernel(job->context));
    return has_started;
}

static void on_finished(struct job *job, struct span reply)
{
    struct error silence;
    error_set(&silence, ERROR_UNAVAILABLE, "The kernel gave no answer.");
    context_release(job);
    conclude(job, reply, reply.size > 0 ? NULL : &silence);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    conclude(job, (struct span){0}, &failure->error);
}

void inquiry_submit(struct context *context, const char *type, struct span content,
                    inquiry_answered *answered, void *arg)
{
    static const struct job_kind kind = {
        .start = start, .finished = on_finished, .interrupt = interrupt, .fail = fail};

    struct inquiry *inquiry = NEW(struct inquiry);
    *inquiry = (struct inquiry){
        .job.kind = &kind,
        .type = type,
        .answered = answered,
        .arg = arg,
        .deadline = timer_new(context_base(context), on_deadline, &inquiry->job),
    };
    buffer_add(&inquiry->content, content.data, content.size);
    context_submit(context, &inquiry->job);
}
