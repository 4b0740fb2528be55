#include "server/contexts/readiness.h"

#include "support/memory.h"

struct readiness_job {
    struct job job;
    readiness_callback *callback;
    void *arg;
};

static void report_and_free(struct job *job, const struct error *err)
{
    struct readiness_job *readiness = CONTAINER_OF(job, struct readiness_job, job);
    readiness->callback(readiness->arg, job->context, err);
    free(readiness);
}

static void start(struct job *job)
{
    context_remove_job(job);
    report_and_free(job, NULL);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    report_and_free(job, &failure->error);
}

void readiness_await(struct context *context, readiness_callback *callback, void *arg)
{
    static const struct job_ops ops = {.start = start, .fail = fail, .survives_restart = true};

    struct readiness_job *readiness = NEW(struct readiness_job);
    *readiness = (struct readiness_job){.job.ops = &ops, .callback = callback, .arg = arg};
    context_submit(context, &readiness->job);
}
