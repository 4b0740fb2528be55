/*
 * Starts a child with nothing of ours: its own session, default signals, no descriptors but the
 * standard three, and the limit on descriptors that the server was started with.
 */
#pragma once

#include "server/process/account.h"

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Borrowed for the call. */
struct spawn_plan {
    char *const *argv; /* argv[0] is looked up in PATH */
    const char *cwd;
    const struct list *variables; /* NAME=value, over the server's own; the later of two counts */
    int input_fd;                 /* becomes descriptor 0; if it is 0 itself, /dev/null does */
    int output_fd;                /* becomes descriptor 1 */
    int error_fd;                 /* becomes descriptor 2 */
    const struct rlimit *descriptor_limit; /* NULL keeps the current one */
    const struct account *account;         /* may be NULL */
    bool takes_terminal;                   /* descriptor 0 becomes its controlling one */
    uint64_t mark;                         /* see lineage.h; 0 for none */
};

/* In an ASCII locale, or one that is not installed, R and Java mangle all other text. */
void spawn_add_locale(struct list *variables);

/* Succeeds once the program has been executed. The child is killed if this process dies. */
MUST_USE bool spawn(const struct spawn_plan *plan, pid_t *pid, struct error *err);
