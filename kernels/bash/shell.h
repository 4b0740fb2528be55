/*
 * Manages the bash process that runs a Bash kernel's cells, for engine.c. That process runs the
 * script `cell` in this directory. driver.bash describes the requests that it accepts.
 *
 * If bash exits by itself, as when a cell calls `exit`, it first saves its variables, functions,
 * aliases and directory to a file. This module then starts a new bash from that file. If bash dies
 * without saving, or cannot be restarted, the whole kernel exits with bash's status.
 */
#pragma once

#include "kernels/runtime/child.h"

struct shell {
    struct child child;
    int state_fd;               /* the memfd to which an exiting bash saves its state */
    struct buffer version;      /* bash's version, such as 5.2.15 */
    const char *tool_directory; /* for tool_commands.h; borrowed */
};

/*
 * Starts bash and waits until it is ready. Borrows the runtime. The caller calls shell_free
 * afterwards, even if this fails.
 */
MUST_USE bool shell_start(struct shell *shell, struct runtime *runtime, struct error *err);

/* Kills bash and the processes that cells have started. Does nothing to a zeroed struct. */
void shell_free(struct shell *shell);

/* How a request ended. Both fields can be true. */
struct shell_outcome {
    bool was_interrupted; /* the client asked for an interrupt during the request */
    bool has_exited;      /* bash exited, as child.exit_status describes, and sent no response */
};

/*
 * Sends a request to bash, and replaces the contents of *response with bash's response. Blocks
 * until the request has ended, and forwards interrupts meanwhile. Restarts bash if it exits.
 */
struct shell_outcome shell_run_request(struct shell *shell, struct span request,
                                       struct buffer *response);

/* Waits between requests until `fd` is readable. Restarts bash if it exits meanwhile. */
void shell_idle(struct shell *shell, int fd);
