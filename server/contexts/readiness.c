#include "server/contexts/readiness.h"

#include "support/memory.h"

struct readiness {
    struct job job;
    readiness_known *known;
    void *arg;
};

static void tell(struct job *job, const struct error *err)
{
    AUTO(freep) struct readiness *readiness = CONTAINER_OF(job, struct readiness, job);
    readiness->known(readiness->arg, job->context, err);
}

static void start(struct job *job)
{
    context_release(job);
    tell(job, NULL);
}

static void fail(struct job *job, const struct job_failure *failure)
{
    tell(job, &failure->error);
}

void readiness_await(struct context *context, readiness_known *known, void *arg)
{
    static const struct job_kind kind = {.start = start, .fail = fail, .outlives_restart = true};

    struct readiness *readiness = NEW(struct readiness);
    *readiness = (struct readiness){.job.kind = &kind, .known = known, .arg = arg};
    context_submit(context, &readiness->job);
}
