/*
 * Starts a program in a clean child process. The child leads a new session, has default signal
 * handling, and inherits no descriptors but those that its plan lists.
 */
#pragma once

#include "common/process/account.h"
#include "support/buffer.h"

#include <sys/resource.h>
#include <sys/types.h>

enum {
    SPAWN_MAX_MORE_FDS = 5
};

/* What to run, and how. spawn borrows it only for the call. */
struct spawn_plan {
    char *const *argv; /* argv[0] is looked up in PATH */
    const char *cwd;
    const struct list *variables;     /* NAME=value, added to our environment; the last wins */
    int input_fd;                     /* becomes descriptor 0; if 0, the child gets /dev/null */
    int output_fd;                    /* becomes descriptor 1 */
    int error_fd;                     /* becomes descriptor 2 */
    int more_fds[SPAWN_MAX_MORE_FDS]; /* become 3, 4 and so on; 0 ends the list */
    const struct rlimit *descriptor_limit; /* NULL keeps the current one */
    const struct account *account;         /* the user to run as; NULL for our own */
    int user_namespace_fd;                 /* a user namespace to enter; 0 for none */
    const char *etc_directory;             /* becomes /etc, in a new mount namespace; or NULL */
    bool takes_terminal;                   /* descriptor 0 becomes the controlling terminal */
    bool outlives_parent;                  /* it gets no SIGKILL if this process dies */
    bool is_user_code;   /* gets OOM_SCORE_USER_CODE; only for spawn_under_subreaper */
    bool is_own_program; /* its stderr explains a failure fully; only for spawn_plan_and_wait */
};

/*
 * Adds variables that select C.UTF-8, if our own locale is ASCII or is not installed. In such a
 * locale, R and Java corrupt all non-ASCII text.
 */
void spawn_add_locale(struct list *variables);

/*
 * Returns once the child has called exec, or has failed before that. The child gets SIGKILL if this
 * process dies.
 */
MUST_USE bool spawn(const struct spawn_plan *plan, pid_t *pid, struct error *err);

struct spawned_tree {
    pid_t subreaper; /* our child */
    pid_t leader;    /* the subreaper's child, which runs the plan */
    int socket_fd;   /* connected to the subreaper's descriptor 0; the caller closes it */
};

/*
 * Like spawn, but puts a subreaper between this process and the child. The subreaper keeps our own
 * user, and executes the program at `subreaper_path`. This is for process_tree.h.
 */
MUST_USE bool spawn_under_subreaper(const struct spawn_plan *plan, const char *subreaper_path,
                                    struct spawned_tree *spawned, struct error *err);

/*
 * Runs a program, blocks until it exits, and appends its stdout to `output`, which may be NULL. If
 * the program fails, the error quotes its stderr. Not for use while an event loop runs.
 */
MUST_USE bool spawn_and_wait(char *const *argv, struct buffer *output, struct error *err);

/* Like spawn_and_wait, for a plan. Its `cwd`, `variables` and `output_fd` may be left zero. */
MUST_USE bool spawn_plan_and_wait(struct spawn_plan plan, struct buffer *output, struct error *err);

/*
 * Raises this process's soft RLIMIT_NOFILE to the hard limit. Returns the earlier limit, for
 * children.
 */
struct rlimit spawn_raise_descriptor_limit(void);
