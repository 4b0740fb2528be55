#include "kernels/bash/shell.h"

#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/mman.h>

/* A signal that lands while bash forks or reads a $(...) is sometimes lost. */
enum {
    SIGNAL_AGAIN_MS = 100
};

static bool launch(struct shell *shell, struct error *err)
{
    /* The script is run from its own directory, so that messages call it just "cell". */
    AUTO(freep) char *scripts = system_beside_executable("bash");
    AUTO(freep) char *cwd = get_current_dir_name();
    AUTO(freep) char *order = child_path_of(shell->child.order_fd);
    AUTO(freep) char *state = child_path_of(shell->state_fd);
    AUTO(freep) char *input = child_path_of(STDIN_FILENO);
    char *const argv[] = {"bash", "cell", cwd != NULL ? cwd : "/", order, state, input, NULL};

    const struct child_plan plan = {.argv = argv, .cwd = scripts, .socket_at = STDIN_FILENO};
    if (!child_start(&shell->child, plan, &shell->version, err))
        return false;
    return ftruncate(shell->state_fd, 0) == 0 || error_errno(err, "cannot clear the saved state");
}

bool shell_start(struct shell *shell, struct runtime *runtime, struct error *err)
{
    shell->state_fd = memfd_create("state", MFD_CLOEXEC);
    return child_init(&shell->child, runtime, err) && launch(shell, err);
}

void shell_free(struct shell *shell)
{
    if (shell->child.runtime != NULL)
        closep(&shell->state_fd);
    child_free(&shell->child);
    buffer_free(&shell->version);
}

static void replace(struct shell *shell)
{
    if (lseek(shell->state_fd, 0, SEEK_END) <= 0)
        child_share_fate(&shell->child);

    AUTO(freep) char *how = exit_status_describe(shell->child.exit_status);
    runtime_send_text(shell->child.runtime);
    log_line("bash %s; a new one has its variables, functions, aliases and directory", how);
    struct error err;
    if (!launch(shell, &err)) {
        log_line("%s", err.text);
        child_share_fate(&shell->child);
    }
}

/* The shell first: it must have its signal by the time that the command it waits for ends. */
static void interrupt(const struct child *child)
{
    kill(child->pid, SIGINT);
    child_signal_others(child, SIGINT);
}

struct shell_outcome shell_order(struct shell *shell, struct span order, struct buffer *answer)
{
    struct child *child = &shell->child;
    child_set_order(child, order);
    child_nudge(child);

    bool has_begun = false;
    bool must_interrupt = false;
    struct shell_outcome outcome = {0};
    for (;;) {
        switch (child_wait(child, outcome.was_interrupted ? SIGNAL_AGAIN_MS : -1, -1, answer)) {
        case CHILD_MESSAGE:
            if (has_begun)
                return outcome;
            has_begun = true;
            break;
        case CHILD_INTERRUPTED:
            must_interrupt = outcome.was_interrupted = true;
            break;
        case CHILD_SILENT:
            kill(child->pid, SIGINT); /* alone, so that its commands have time to clean up */
            break;
        case CHILD_ENDED:
            replace(shell);
            outcome.has_ended = true;
            return outcome;
        }
        if (must_interrupt && has_begun) {
            must_interrupt = false;
            interrupt(child);
        }
    }
}

void shell_watch(struct shell *shell, int fd)
{
    AUTO(buffer_free) struct buffer stray = {0};
    for (enum child_event event;
         (event = child_wait(&shell->child, -1, fd, &stray)) != CHILD_SILENT;)
        if (event == CHILD_ENDED)
            replace(shell);
}
