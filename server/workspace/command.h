/*
 * A command is a process that a client started through the SDKs' `commands` or `pty` API. This
 * module runs the process, and streams its events to subscribers: the Start call that created it,
 * and any later Connect calls. process_service.c parses those calls.
 *
 * A command finishes when its process has exited and its output has ended. If the command was sent
 * a signal or runs on a terminal, the exit alone is enough. A finished command stays in the
 * workspace's list for 30 seconds, so that a client that connects late still gets the exit status.
 */
#pragma once

#include "server/workspace/internal.h"
#include "server/workspace/pipes.h"

enum command_state {
    COMMAND_RUNNING,          /* the process is alive, and has been sent no signal */
    COMMAND_SIGNALLED,        /* the process is alive, and a signal has been requested */
    COMMAND_AWAITING_EOF,     /* the process has exited, but descendants may still write output */
    COMMAND_AWAITING_SIGNALS, /* the process has exited; only pending signals delay the finish */
    COMMAND_FINISHED,         /* the end event has been sent, and the pipes and tree are freed */
};

/* The workspace owns its commands. Do not keep a pointer to one after returning to the loop. */
struct command {
    struct workspace *workspace;
    pid_t pid;
    json_t *start_message; /* the message of the Start request, with the "process" and its "tag" */
    struct pipes *pipes;   /* valid until the command has finished */
    LIST_ENTRY(command) link; /* in workspace->commands */

    /* The rest is private to command.c. */
    enum command_state state;
    struct process_tree *tree;      /* the process and its descendants */
    struct exit_status exit_status; /* valid once the process has exited */
    struct oom_watch oom_watch;
    bool ran_out_of_memory; /* valid once the process has exited */
    LIST_HEAD(, signal_call) signal_calls;
    struct event *timer; /* kills the command at its timeout; later, frees it */
    LIST_HEAD(, subscriber) subscribers;
};

/*
 * Spawns `plan` as a new command of the workspace, and subscribes `request` to it. If the call has
 * a deadline, the command is killed at that deadline. Takes its own reference to `start_message`.
 * On failure, the call has not been answered.
 */
MUST_USE bool command_start(struct workspace *workspace, struct http_request *request,
                            json_t *start_message, struct pipes_options options,
                            struct spawn_plan plan, struct error *err);

bool command_is_finished(const struct command *command);

/*
 * Answers `request` with a stream of the command's events: a start event, the output from now on,
 * and an end event. Earlier output is not replayed. The command may have finished already.
 */
void command_subscribe(struct command *command, struct http_request *request);

/*
 * Sends a signal to an unfinished command's process and all its descendants. When that is done,
 * answers `request` with {}, unless `request` is NULL.
 */
void command_signal(struct command *command, int signal_number, struct http_request *request);

/*
 * Ends every subscriber's call with `reason`, kills the unfinished commands, and frees all the
 * workspace's commands. Daemons that finished commands have left end with the server.
 */
void command_close_all(struct workspace *workspace, const struct error *reason);
