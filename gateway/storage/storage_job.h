/* Runs cellrun-storage (storage_main.c) from the event loop, and collects what it prints. */
#pragma once

#include "common/process/process_tree.h"
#include "gateway/storage/store.h"

/* `output` is valid during the call. `err` is NULL on success. The job is freed afterwards. */
typedef void storage_job_done(void *arg, const char *output, const struct error *err);

/* storage_job_start borrows the arguments and the descriptors only for the call. */
struct storage_job_spec {
    const struct list *arguments;
    int input_fd; /* 0 for none */
    int extra_fd; /* becomes descriptor 3; 0 for none */
    storage_job_done *done;
    void *arg;
};

struct storage_job;

/* Sets *out, unless `out` is NULL. `done` follows exactly once, unless this fails. */
MUST_USE bool storage_job_start(struct store *store, const struct process_trees *trees,
                                struct storage_job_spec spec, struct storage_job **out,
                                struct error *err);

/* Kills and frees a job that is not done. No callback follows. Accepts NULL. */
void storage_job_cancel(struct storage_job *job);

/* Kills all of the store's jobs, and calls each `done` with ERROR_UNAVAILABLE. */
void storage_jobs_abort(struct store *store);
