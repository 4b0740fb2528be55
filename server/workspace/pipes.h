/* A command's standard streams: three pipes, or one terminal. */
#pragma once

#include "common/process/spawn.h"
#include "support/buffer.h"

#include <event2/event.h>
#include <sys/ioctl.h>

struct pipes_observer {
    /* `stream` is stdout, stderr or pty. The bytes end between characters, unless they are the
     * last. */
    void (*received)(void *arg, const char *stream, struct span bytes);

    /* No more can come. May free the pipes. */
    void (*ended)(void *arg);
};

struct pipes_order {
    bool has_stdin;
    bool is_terminal;
    struct winsize size;
};

struct pipes;

/* Spawns the plan with its descriptors filled in. Borrows base and observer. */
MUST_USE bool pipes_spawn(struct event_base *base, struct pipes_order order, struct spawn_plan plan,
                          const struct pipes_observer *observer, void *arg, struct pipes **out,
                          pid_t *pid, struct error *err);

/* Takes NULL too. */
void pipes_free(struct pipes *pipes);

/* While nothing is read, the command waits for room to write. */
void pipes_pause(struct pipes *pipes, bool is_paused);

bool pipes_have_ended(const struct pipes *pipes);
bool pipes_are_terminal(const struct pipes *pipes);

/* Passes on what has been written so far, paused or not, for the last time. */
void pipes_drain(struct pipes *pipes);

/* Never waits. What the command has not read is kept, up to a limit. */
MUST_USE bool pipes_write(struct pipes *pipes, struct span bytes, struct error *err);

/* Once all that is kept has been written. */
void pipes_close_input(struct pipes *pipes);

MUST_USE bool pipes_resize(const struct pipes *pipes, struct winsize size, struct error *err);
