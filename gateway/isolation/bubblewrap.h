/*
 * Runs one command in a sandbox, under bubblewrap (bwrap), and watches the sandbox until it ends.
 * sandboxes/sandbox.c uses this module to run each sandbox's server.
 *
 * The start has two steps, so that the command never runs without its limits and its network.
 * bubblewrap_start creates the namespaces, with a small shell script as their init process (pid 1).
 * The script waits while this module applies the limits and the caller sets up the network. After
 * bubblewrap_release, the script executes the command.
 *
 * Killing and measuring a sandbox work from outside, and need no help from the processes in it.
 */
#pragma once

#include "common/process/tail.h"
#include "gateway/isolation/host.h"

/*
 * A directory that the caller's options must mount in the sandbox. The init script copies its
 * contents over the sandbox's root before it executes the command.
 */
#define SANDBOX_SKELETON_PATH "/opt/sandbox/seed"

/* What to run, and how to confine it. bubblewrap_start keeps none of the pointers. */
struct bubblewrap_spec {
    const char *id;             /* names the sandbox's socket, and is its E2B_SANDBOX_ID */
    const struct list *options; /* bwrap's options for namespaces, mounts and variables */
    const struct list *command; /* inherits a listening Unix socket as descriptor 3 */
    struct limits limits;
};

/* The callbacks by which a sandbox reports its progress. They are called from the event loop. */
struct bubblewrap_observer {
    /*
     * The namespaces exist and the limits apply. `init_pid` is the host's pid for the init process,
     * which now waits for bubblewrap_release. This is not called if the sandbox was killed first.
     */
    void (*confined)(void *arg, pid_t init_pid);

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
 * Lets the init process execute the command. Call it once, during or after `confined`. Returns
 * false, and does nothing, if the sandbox has been killed in the meantime.
 */
bool bubblewrap_release(struct bubblewrap *bubblewrap);

/*
 * Returns the path of the socket on which the command listens. The path works in this process only,
 * and until bubblewrap_free. A connection waits in the backlog until the command accepts it.
 */
const char *bubblewrap_socket_path(const struct bubblewrap *bubblewrap);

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
