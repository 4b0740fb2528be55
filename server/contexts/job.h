/* Something that waits in a context's queue, and then has the context's kernel to itself. */
#pragma once

#include "protocol/message.h"

#include <sys/queue.h>

struct context;
struct job;

/* Why a job cannot go on. */
struct job_failure {
    const char *name; /* for an error event */
    struct error error;
};

/* A job ends in one of two ways: it calls context_release, or `fail` is called. Then it frees
 * itself. */
struct job_kind {
    /* It is the job's turn, and the kernel is idle. */
    void (*start)(struct job *job);

    /* For a job that makes requests: the kernel's calls, as in struct kernel_observer. */
    void (*finished)(struct job *job, struct span reply);

    /* Optional, and the same. Without `asked`, a prompt gets an empty line. */
    void (*output)(struct job *job, const struct message *message);
    void (*printed)(struct job *job, struct span text);
    void (*asked)(struct job *job, struct span content);

    /* Optional, for a waiting or a started job. False passes the interrupt on to the next one. */
    bool (*interrupt)(struct job *job);

    void (*fail)(struct job *job, const struct job_failure *failure);

    bool outlives_restart; /* it has no use for the old kernel's state */
};

/* Each kind embeds one, and sets `kind`. */
struct job {
    const struct job_kind *kind;
    struct context *context;
    bool has_audience; /* a client would learn of its failure */
    TAILQ_ENTRY(job) link;
};
