/*
 * Starts a child with nothing of ours: its own session, default signals, no descriptors but
 * those of its plan, and the limit on descriptors that the server was started with.
 */
#pragma once

#include "common/process/account.h"
#include "support/buffer.h"

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

enum {
    SPAWN_MAX_MORE_FDS = 3
};

/* Borrowed for the call. */
struct spawn_plan {
    char *const *argv; /* argv[0] is looked up in PATH */
    const char *cwd;
    const struct list *variables; /* NAME=value, over the server's own; the later of two counts */
    int input_fd;                 /* becomes descriptor 0; if it is 0 itself, /dev/null does */
    int output_fd;                /* becomes descriptor 1 */
    int error_fd;                 /* becomes descriptor 2 */
    int more_fds[SPAWN_MAX_MORE_FDS];      /* become 3 and onwards, up to the first 0 */
    const struct rlimit *descriptor_limit; /* NULL keeps the current one */
    const struct account *account;         /* may be NULL */
    int user_namespace_fd;                 /* which it enters; 0 for none */
    bool takes_terminal;                   /* descriptor 0 becomes its controlling one */
    uint64_t mark;                         /* see lineage.h; 0 for none */
};

/* In an ASCII locale, or one that is not installed, R and Java mangle all other text. */
void spawn_add_locale(struct list *variables);

/* Succeeds once the program has been executed. The child is killed if this process dies. */
MUST_USE bool spawn(const struct spawn_plan *plan, pid_t *pid, struct error *err);

/* Blocks until the program has exited. Gives its stdout, or fails with what it said on stderr. */
MUST_USE bool spawn_and_wait(char *const *argv, struct buffer *output, struct error *err);

/* Raises this process's limit on descriptors, and returns the earlier one, for its children. */
struct rlimit spawn_raise_descriptor_limit(void);
