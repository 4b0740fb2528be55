/*
 * Runs one command in namespaces of its own, and watches it until it ends. The command is a
 * sandbox's server, a step of a build, or a template's shared fork server. It runs under bubblewrap
 * (bwrap), or in an image under an OCI runtime.
 *
 * The start has two steps, so that the command never runs without its limits. container_start
 * creates the namespaces, with an init process in them: cellrun-init (init_main.c), or a child of
 * cellrun-container (plan.h). That process waits until container_release sends its confinement.
 *
 * Killing and measuring a sandbox work from outside, and need no help from the processes in it.
 */
#pragma once

#include "common/process/tail.h"
#include "gateway/isolation/freezer.h"
#include "gateway/isolation/host.h"

#include <jansson.h>

/* What to run, and how to confine it. container_start keeps none of the pointers. */
struct container_spec {
    /*
     * The sandbox's E2B_SANDBOX_ID. It is NULL for a shared fork server, which gets no seccomp
     * filter and no share of inotify, because the sandboxes would inherit those.
     */
    const char *sandbox_id;

    /* Both are NULL for an image. */
    const struct list *options; /* bwrap's options for the user, mounts (paths.h) and variables */
    const struct list *command;

    json_t *plan;       /* see plan.h; NULL if bwrap needs no help. container_start completes it. */
    int command_fds[2]; /* become the command's descriptors 3 and 4; the second may be 0 */
    int user_namespace_fd; /* the user namespace in which bwrap runs; 0 for the gateway's */
    struct limits limits;
};

/* The first process in the new namespaces. The descriptors are borrowed during the callback. */
struct container_init {
    pid_t pid; /* as the host sees it */
    int pidfd;
    int user_namespace_fd;
};

/* The callbacks by which a sandbox reports its progress. They are called from the event loop. */
struct container_observer {
    /*
     * The namespaces exist, and the init process waits for container_release. This is not called
     * if the sandbox was killed first.
     */
    void (*started)(void *arg, struct container_init init);

    /*
     * All of the sandbox's processes are gone, and the callback should call container_free. `why`
     * has their last output and the exit status. Its kind is ERROR_FORBIDDEN if the init process
     * never started, which usually means that the host does not allow user namespaces. It is
     * ERROR_NO_SPACE if the sandbox was ended for passing the limit on its files.
     */
    void (*ended)(void *arg, const struct error *why);
};

struct container;

/*
 * Starts the init process, and sets *out to a handle that the caller frees with container_free.
 * Borrows `host` and `observer` until then. On failure there is nothing to free, and no callback
 * follows.
 */
MUST_USE bool container_start(struct host *host, struct container_spec spec,
                              const struct container_observer *observer, void *arg,
                              struct container **out, struct error *err);

/*
 * Lets the init process execute the command. Call it once, during or after `started`. Returns false
 * if the sandbox has been killed or has failed, and then `ended` follows.
 */
bool container_release(struct container *container);

/* Queues the sandbox's confinement on a socket, for a process that will enter it from outside. */
MUST_USE bool container_send_confinement(const struct container *container, int socket_fd,
                                         struct error *err);

/* Passes the sandbox's stdout and stderr to `listener`, until container_close_output. */
void container_listen_to_output(struct container *container, tail_listener *listener, void *arg);

/*
 * Stops collecting the sandbox's stdout and stderr, which serve only to explain a failed start.
 * Call it before the sandbox gets any code to run.
 */
void container_close_output(struct container *container);

struct container_usage {
    struct usage processes; /* the sum over all of the sandbox's processes */
    long long disk_bytes;   /* in use on the sandbox's root file system */
};

/* Measures a running sandbox through /proc. A figure that cannot be read is 0. */
struct container_usage container_measure(const struct container *container);

/* Returns the pid of the init process as the host sees it, from `started` on. */
pid_t container_init_pid(const struct container *container);

/* Returns a new freezer for the sandbox, which has not frozen it yet. */
struct freezer container_make_freezer(struct container *container);

/*
 * Opens the directory of the sandbox's own files, from `started` on. For an image, that is the
 * overlay's upper directory. On failure, returns -1 with errno set.
 */
int container_open_files(const struct container *container);

/* Opens the sandbox's mount namespace, if its files are in memory. Otherwise returns -1. */
int container_open_mount_namespace(const struct container *container);

/*
 * For a sandbox under gVisor: returns a new O_PATH descriptor of its server's socket, or -1 while
 * there is none.
 */
int container_open_socket(const struct container *container);

/* Returns the command's exit status, or -1 if it was killed or has not ended. */
int container_exit_status(const struct container *container);

/* Kills all of the sandbox's processes. `ended` is the only callback that follows. */
void container_kill(struct container *container);

/*
 * Kills a sandbox whose set-up has failed. `ended` reports `err`, unless the sandbox printed an
 * explanation of its own.
 */
void container_fail(struct container *container, const struct error *err);

/* Frees the handle. Kills a sandbox that has not ended, without waiting and with no callback. */
void container_free(struct container *container);
