/*
 * Runs an interpreter as a child process of the kernel, and talks to it. The Bash and JavaScript
 * engines are built on this module.
 *
 * The kernel writes each request into a memfd, so that sending never blocks, and the engine then
 * notifies the child in a way of its own. The child sends NUL-terminated messages back on a socket.
 * The child inherits only that socket. It opens the kernel's other descriptors by their paths in
 * /proc, so that the processes that a cell starts do not inherit them.
 *
 * Only child_notify_interrupt may be called from a thread other than the one that runs cells.
 */
#pragma once

#include "kernels/runtime/runtime.h"
#include "support/processes.h"

struct child {
    struct runtime *runtime;        /* borrowed; NULL before child_init */
    pid_t pid;                      /* 0 before child_start, and once the child has been reaped */
    struct exit_status exit_status; /* how the last child ended */
    int pid_fd;                     /* a pidfd, or -1 if the system has none */
    int socket_fd;                  /* the kernel's end of the socket */
    int request_fd;                 /* the memfd that holds the current request */
    int interrupt_fd;               /* an eventfd that child_notify_interrupt writes to */
    struct buffer received;         /* bytes from the socket that are not yet returned */
};

/* Why child_wait returned. */
enum child_event {
    CHILD_MESSAGE,        /* the child sent a message */
    CHILD_INTERRUPTED,    /* the client asked to interrupt the current request */
    CHILD_EXITED,         /* the child has been reaped, and all its messages have been returned */
    CHILD_TIMEOUT,        /* nothing happened for timeout_ms */
    CHILD_OTHER_READABLE, /* other_fd is readable */
};

/*
 * Initializes the struct, without starting a process, and makes the kernel survive SIGINT. Borrows
 * the runtime. The caller calls child_free afterwards, even if this fails.
 */
MUST_USE bool child_init(struct child *child, struct runtime *runtime, struct error *err);

/*
 * Kills the child and every other process in the kernel's session, and closes the descriptors. Does
 * nothing to a zeroed struct.
 */
void child_free(struct child *child);

/* How to start the child. */
struct child_spec {
    char *const *argv; /* argv[0] is looked up in PATH */
    const char *cwd;   /* NULL to inherit the kernel's working directory */
    int socket_fd;     /* the descriptor number at which the child gets its end of the socket */
};

/*
 * Starts the child, waits for its first message and stores that in *first_message. Fails if the
 * child exits before sending one. May be called again after the child has exited.
 */
MUST_USE bool child_start(struct child *child, struct child_spec spec, struct buffer *first_message,
                          struct error *err);

/* Returns the path in /proc by which the child can open the kernel's `fd`. The caller frees it. */
char *child_fd_path(int fd);

/*
 * Replaces the contents of the request memfd, without notifying the child. A failure is treated as
 * running out of memory, and ends the kernel.
 */
void child_write_request(const struct child *child, struct span request);

/* Sends one NUL byte to the child on the socket. Never blocks, and ignores errors. */
void child_send_byte(const struct child *child);

/*
 * Waits for the next event. For CHILD_MESSAGE, replaces the contents of *message with the message,
 * without its NUL. Pass -1 as timeout_ms for no timeout, and as other_fd for no other descriptor.
 */
enum child_event child_wait(struct child *child, int timeout_ms, int other_fd,
                            struct buffer *message);

/* Makes child_wait return CHILD_INTERRUPTED. An engine calls this from its `interrupt` callback. */
void child_notify_interrupt(const struct child *child);

/* Sends a signal to every process in the kernel's session, except the kernel and the child. */
void child_signal_others(const struct child *child, int signal_number);

/*
 * Sends the pending output, and ends the kernel with the same exit status or signal as the child.
 * An engine calls this when the child has exited and the user's state is lost with it.
 */
_Noreturn void child_propagate_exit(const struct child *child);
