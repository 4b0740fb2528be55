/*
 * The server's ends of a command's standard streams, which are either separate pipes or one
 * pseudo-terminal. This module spawns the process, reads its output on the event loop, and writes
 * its input without blocking. Each command (command.h) owns one struct pipes.
 */
#pragma once

#include "common/process/process_tree.h"
#include "support/buffer.h"

#include <event2/event.h>
#include <sys/ioctl.h>

/* The callbacks get the `arg` of pipes_spawn. */
struct pipes_callbacks {
    /*
     * Delivers output. `stream_name` is "stdout", "stderr" or "pty". A UTF-8 character is never
     * split between two calls, though the last bytes of a stream may be an incomplete character.
     */
    void (*on_output)(void *arg, const char *stream_name, struct span bytes);

    /* Called when every output stream has reached end of file. May call pipes_free. */
    void (*on_output_ended)(void *arg);
};

struct pipes_options {
    bool has_stdin;               /* if false, stdin is /dev/null; a terminal ignores this */
    bool is_terminal;             /* use a pseudo-terminal for all three streams */
    struct winsize terminal_size; /* the terminal's initial size */
};

struct pipes;

/*
 * Opens the pipes or the terminal, and spawns `plan` as the leader of `tree`, with them as its
 * standard streams. Sets *pid, and sets *out for the caller to free with pipes_free. Borrows `base`
 * and `callbacks`. On failure, no descriptor stays open.
 */
MUST_USE bool pipes_spawn(struct event_base *base, struct pipes_options options,
                          struct process_tree *tree, struct spawn_plan plan,
                          const struct pipes_callbacks *callbacks, void *arg, struct pipes **out,
                          pid_t *pid, struct error *err);

/* Closes the descriptors and discards unwritten input. Accepts NULL. */
void pipes_free(struct pipes *pipes);

/* Stops or resumes reading output. While reading is paused, the process blocks on a full pipe. */
void pipes_set_paused(struct pipes *pipes, bool is_paused);

/* Returns true once every output stream has reached end of file. */
bool pipes_output_has_ended(const struct pipes *pipes);

bool pipes_is_terminal(const struct pipes *pipes);

/*
 * Passes the output that has been written so far to on_output, even if reading is paused, and then
 * closes the output streams. Does not call on_output_ended.
 */
void pipes_drain(struct pipes *pipes);

/*
 * Queues `bytes` for the process's stdin, without blocking. Fails if stdin is closed, and with
 * ERROR_LIMIT if too much input would be waiting for the process to read it.
 */
MUST_USE bool pipes_write(struct pipes *pipes, struct span bytes, struct error *err);

/* Returns how many bytes of input wait for the process to read them. */
size_t pipes_queued_input_size(const struct pipes *pipes);

/* Closes the process's stdin, as soon as all queued input has been written. */
void pipes_close_input(struct pipes *pipes);

/* Changes the size of the terminal. Fails if there is no terminal. */
MUST_USE bool pipes_resize(const struct pipes *pipes, struct winsize size, struct error *err);
