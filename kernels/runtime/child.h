/*
 * For engines whose interpreter is a child process. The child reads each order from a file in
 * memory, so that giving one never blocks, and sends messages that end with NUL on a socket.
 * It opens our descriptors by their paths in /proc, which keeps them from its own children.
 */
#pragma once

#include "kernels/runtime/runtime.h"
#include "support/processes.h"

struct child {
    struct runtime *runtime;
    pid_t pid; /* 0 once it has ended */
    struct exit_status exit_status;
    int pid_fd;
    int socket_fd;
    int order_fd;
    int interrupt_fd;
    struct buffer received;
};

enum child_event {
    CHILD_MESSAGE,
    CHILD_INTERRUPTED, /* the client wants the current request to end */
    CHILD_ENDED,       /* and all its messages have been given */
    CHILD_SILENT,      /* the time is up, or the other descriptor is readable */
};

/* Borrows the runtime. child_free is safe after a failure too. */
MUST_USE bool child_init(struct child *child, struct runtime *runtime, struct error *err);

/* Kills it, with all that it has started. Does nothing to a zeroed one. */
void child_free(struct child *child);

struct child_plan {
    char *const *argv;
    const char *cwd; /* NULL for ours */
    int socket_at;   /* the number of its end of the socket */
};

/* Returns with its first message. It may be started again after it has ended. */
MUST_USE bool child_start(struct child *child, struct child_plan plan, struct buffer *greeting,
                          struct error *err);

/* The path by which the child can open one of our descriptors. The caller frees it. */
char *child_path_of(int fd);

/* Replaces the order's file. The engine has its own way to say that there is one. */
void child_set_order(const struct child *child, struct span order);

/* Sends one byte on the socket. */
void child_nudge(const struct child *child);

/* Replaces *message if there is one. Either of timeout_ms and other_fd may be -1. */
enum child_event child_wait(struct child *child, int timeout_ms, int other_fd,
                            struct buffer *message);

/* For engine.interrupt: makes child_wait say CHILD_INTERRUPTED. */
void child_note_interrupt(const struct child *child);

/* Signals every process of the kernel's session but the kernel and the child. */
void child_signal_others(const struct child *child, int number);

/* The state has gone with the child, so the kernel ends in the same way. */
_Noreturn void child_share_fate(const struct child *child);
