/*
 * Runs one command under bubblewrap (bwrap), and watches it until it ends. The command is a
 * sandbox's server, or a template's shared fork server.
 *
 * The start has two steps, so that the command never runs without its limits. bubblewrap_start
 * creates the namespaces, with cellrun-init (init_main.c) as their first process. That process
 * waits until bubblewrap_release sends its confinement, and then executes the command.
 *
 * Killing and measuring a sandbox work from outside, and need no help from the processes in it.
 */
#pragma once

#include "common/process/tail.h"
#include "gateway/isolation/host.h"

/* What to run, and how to confine it. bubblewrap_start keeps none of the pointers. */
struct bubblewrap_spec {
    /*
     * The sandbox's E2B_SANDBOX_ID. It is NULL for a shared fork server, which gets no seccomp
     * filter and no share of inotify, because the sandboxes would inherit those.
     */
    const char *sandbox_id;
    const struct list *options; /* bwrap's options for the user, mounts (paths.h) and variables */
    const struct list *command;
    int command_fds[2];    /* become the command's descriptors 3 and 4; the second may be 0 */
    int user_namespace_fd; /* the user namespace in which bwrap runs; 0 for the gateway's */
    struct limits limits;
};

/* The first process in the new namespaces. The descriptors are borrowed during the callback. */
struct bubblewrap_init {
    pid_t pid; /* as the host sees it */
    int pidfd;
    int user_namespace_fd;
};

/* The callbacks by which a sandbox reports its progress. They are called from the event loop. */
struct bubblewrap_observer {
    /*
     * The namespaces exist, and the init process waits for bubblewrap_release. This is not called
     * if the sandbox was killed first.
     */
    void (*started)(void *arg, struct bubblewrap_init init);

    /*
     * All of the sandbox's processes are gone, and the callback should call bubblewrap_free. `why`
     * has their last output and the exit status. Its kind is ERROR_FORBIDDEN if the init process
     * never started, which usually means that the host does not allow user namespaces.
     */
    void (*ended)(void *arg, const struct error *why);
};

struct bubblewrap;

/*
 * Starts bwrap, and sets *out to a handle that the caller frees with bubblewrap_free. Borrows
 * `host` and `observer` until then. On failure there is nothing to free, and no callback follows.
 */
MUST_USE bool bubblewrap_start(struct host *host, struct bubblewrap_spec spec,
                               const struct bubblewrap_observer *observer, void *arg,
                               struct bubblewrap **out, struct error *err);

/*
 * Lets the init process execute the command. Call it once, during or after `started`. Returns false
 * if the sandbox has been killed or has failed, and then `ended` follows.
 */
bool bubblewrap_release(struct bubblewrap *bubblewrap);

/* Queues the sandbox's confinement on a socket, for a process that will enter it from outside. */
MUST_USE bool bubblewrap_send_confinement(const struct bubblewrap *bubblewrap, int socket_fd,
                                          struct error *err);

/* Passes the sandbox's stdout and stderr to `listener`, until bubblewrap_close_output. */
void bubblewrap_listen_to_output(struct bubblewrap *bubblewrap, tail_listener *listener, void *arg);

/*
 * Stops collecting the sandbox's stdout and stderr, which serve only to explain a failed start.
 * Call it before the sandbox gets any code to run.
 */
void bubblewrap_close_output(struct bubblewrap *bubblewrap);

struct bubblewrap_usage {
    struct usage processes; /* the sum over the sandbox's pid namespace */
    long long disk_bytes;   /* in use on the sandbox's root file system */
};

/* Measures a running sandbox through /proc. A figure that cannot be read is 0. */
struct bubblewrap_usage bubblewrap_measure(const struct bubblewrap *bubblewrap);

/* Kills all of the sandbox's processes. `ended` is the only callback that follows. */
void bubblewrap_kill(struct bubblewrap *bubblewrap);

/*
 * Kills a sandbox whose set-up has failed. `ended` reports `err`, unless the sandbox printed an
 * explanation of its own.
 */
void bubblewrap_fail(struct bubblewrap *bubblewrap, const struct error *err);

/* Frees the handle. Kills a sandbox that has not ended, without waiting and with no callback. */
void bubblewrap_free(struct bubblewrap *bubblewrap);
