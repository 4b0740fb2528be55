/*
 * The definition of struct kernel, for the two files that implement kernel.h. kernel_lifecycle.c
 * starts the process, handles its death, and makes every change of state. kernel.c creates and
 * frees the struct, and passes requests and output between the process and the kernel's owner.
 */
#pragma once

#include "server/supervisor/kernel.h"
#include "server/supervisor/listen_watch.h"
#include "server/supervisor/request.h"

/*
 * A kernel moves down this list, and may skip states. The one exception is kernel_change_directory,
 * which takes a kernel from READY back to STARTING.
 */
enum kernel_state {
    KERNEL_NEW,      /* has no process yet */
    KERNEL_STARTING, /* awaits its kernel_info, an iopub message, its directory and limits */
    KERNEL_READY,    /* is idle, or is running a request */
    KERNEL_KILLED,   /* has been sent a fatal signal, and has not exited yet */
    KERNEL_DRAINING, /* has exited; the last of its output is being read */
};

/* The progress of limiter_apply, which every kernel needs once even if it has no limits. */
enum limits_state {
    LIMITS_PENDING,
    LIMITS_APPLYING,
    LIMITS_CHANGED_WHILE_APPLYING, /* the new limits must be applied afterwards */
    LIMITS_APPLIED,
};

struct kernel {
    const struct supervisor *supervisor;
    struct kernel_options options;
    const struct kernel_observer *observer;
    void *arg;
    struct kernel **weak_pointer; /* kernel_free sets its target to NULL; may be NULL */

    /* The lifecycle. Only set_state in kernel_lifecycle.c changes `state`. */
    enum kernel_state state;
    struct event *deadline_timer; /* bounds the time spent in `state` */
    struct event *probe_timer;    /* repeats the kernel_info_request during the start */
    struct buffer info;           /* the content of the kernel_info_reply */
    bool is_iopub_connected;      /* a message has arrived on iopub, and no disconnection since */
    bool awaits_move_reply;       /* kernel_change_directory is in progress */
    bool was_ever_ready;
    struct buffer death_reason; /* becomes the `why` of the observer's `died` */

    /* The process. Both tails are NULL if the process was adopted rather than spawned. */
    struct child_watch process;
    struct tail *stderr_tail;     /* also receives the stdout of our own kernels */
    struct tail *stdout_tail;     /* only for a third-party kernel */
    struct buffer partial_stdout; /* the first bytes of an incomplete UTF-8 character */
    struct limiter *limiter;
    struct limits limits;
    enum limits_state limits_state;
    struct oom_watch oom_watch; /* for the limit that all kernels share */

    /* The Jupyter connection. */
    struct runtime_dir *runtime_dir;
    struct kernel_client *client;
    struct listen_watch *listen_watch; /* NULL once the client has been told to connect */
    struct request *request;
};

/* Creates the timers and the limiter of a new kernel. kernel_free frees them. */
void kernel_lifecycle_init(struct kernel *kernel);

/* Connects the client: at once, or if the kernel starts slowly, when the kernel listens. */
MUST_USE bool kernel_connect(struct kernel *kernel, struct error *err);

/* Handles a message that arrives in the state KERNEL_NEW or KERNEL_STARTING. */
void kernel_receive_while_starting(struct kernel *kernel, const struct message *message);

/* Handles the notice that one of our own kernels sends, on two channels, just before it exits. */
void kernel_on_exit_notice(struct kernel *kernel, enum channel_name channel);

/* Handles the closing of the kernel's end of iopub. `arg` is the kernel. */
void kernel_on_disconnected(void *arg);
