/*
 * A job is a piece of work that waits in a context's queue (context.h), and then has the context's
 * kernel to itself until it ends. Running a cell, forking the kernel and asking for completions are
 * all jobs. To add a type of job, embed a struct job and give it a table of operations.
 *
 * A job ends in one of two ways: it calls context_remove_job, or the context removes it and calls
 * its `fail`. Either way, the job then frees itself.
 */
#pragma once

#include "protocol/message.h"

#include <sys/queue.h>

struct context;
struct job;

/* Says why a job cannot go on. */
struct job_failure {
    const char *name; /* what a cell reports as its error's name, such as "ContextDeleted" */
    struct error error;
};

/* What the context calls on a job. Arguments other than the job are valid only during the call. */
struct job_ops {
    /* Starts the job, which has reached the head of the queue. The kernel is idle. */
    void (*start)(struct job *job);

    /*
     * Reports that the job's kernel request is over. `reply` is the content of the kernel's reply,
     * or empty if none came. Only a job that sends no request may leave this NULL.
     */
    void (*request_finished)(struct job *job, struct span reply);

    /* Optional. Delivers an iopub message, other than a status, for the job's request. */
    void (*iopub_message)(struct job *job, const struct message *message);

    /* Optional. Delivers what a third-party kernel wrote straight to descriptor 1. */
    void (*raw_stdout)(struct job *job, struct span text);

    /* Optional. Delivers the content of an input_request. By default it gets an empty line. */
    void (*input_requested)(struct job *job, struct span content);

    /*
     * Optional. Asks a queued or running job to stop. Returns false to decline, and the context
     * then asks the next job in the queue.
     */
    bool (*interrupt)(struct job *job);

    /* Reports that the context has removed the job, which may or may not have started. */
    void (*fail)(struct job *job, const struct job_failure *failure);

    /* If true, a restart leaves the job in the queue, as it needs none of the kernel's state. */
    bool survives_restart;
};

struct job {
    const struct job_ops *ops; /* set by the job's creator */
    struct context *context;   /* set when the job is queued */

    /*
     * True while a client would be told if the job failed. If the kernel dies under a job that has
     * no client, the context's next cell reports the death.
     */
    bool has_client;

    TAILQ_ENTRY(job) link;
};
