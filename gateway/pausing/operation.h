/* The inside of a lifecycle. Private to lifecycle.c, pause.c and resume.c. */
#pragma once

#include "gateway/pausing/paused_list.h"

struct operation {
    struct lifecycle *lifecycle;
    char *sandbox_id;
    struct operation_request request;
    operation_done *done;
    void *arg;
    bool has_started;
    TAILQ_ENTRY(operation) link;

    /* For a pause. */
    struct layer earlier_files; /* stay until the new ones are on the disk */
    struct saved_state saved;

    /* For a kill, which waits for the store and for the processes. */
    int pending_count;
    struct error *failure; /* or NULL */
};

struct lifecycle {
    struct lifecycle_settings settings;
    struct paused_list paused;
    TAILQ_HEAD(, operation) operations; /* the oldest first */
    int checkpoint_count;               /* of the operations that have started */
    struct event *start_event;          /* starts the operations whose turn has come */
    bool is_stopping;
    bool is_closed;
};

/* Reports the outcome, and frees the operation. */
void operation_succeed(struct operation *operation, struct operation_result result);
void operation_fail(struct operation *operation, const struct error *err);

/* A store_synced (sync.h) that ends an operation which has no result. */
void operation_end_when_synced(void *operation, const struct error *err);

/* Each starts an operation on a sandbox that exists. If it fails, the caller reports that. */
typedef bool operation_starter(struct operation *operation, const struct sandbox_record *record,
                               struct error *err);
MUST_USE operation_starter operation_start_pause;
MUST_USE operation_starter operation_start_auto_pause;
MUST_USE operation_starter operation_start_copy;
MUST_USE operation_starter operation_start_resume;
