#include "kernels/bash/shell.h"

#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/mman.h>

/*
 * SIGINT is repeated at this interval until an interrupted cell ends, because bash sometimes loses
 * a signal that arrives while it forks or reads a $(...). traps.bash counts the repeats as a clock.
 */
enum {
    SIGINT_REPEAT_MS = 100
};

/* Starts bash, waits until it has loaded any saved state, and then clears that state. */
static bool start_bash(struct shell *shell, struct error *err)
{
    /* Bash starts in the script's directory, so that error messages call the script just "cell". */
    AUTO(freep) char *script_directory = system_beside_executable("bash");
    AUTO(freep) char *cwd = get_current_dir_name();
    AUTO(freep) char *request_path = child_fd_path(shell->child.request_fd);
    AUTO(freep) char *state_path = child_fd_path(shell->state_fd);
    AUTO(freep) char *stdin_path = child_fd_path(STDIN_FILENO);
    char *const argv[] = {
        "bash", "cell", cwd != NULL ? cwd : "/", request_path, state_path, stdin_path, NULL,
    };

    const struct child_spec spec = {
        .argv = argv, .cwd = script_directory, .socket_fd = STDIN_FILENO};
    if (!child_start(&shell->child, spec, &shell->version, err))
        return false;
    if (ftruncate(shell->state_fd, 0) < 0)
        return error_errno(err, "cannot clear the saved state");
    return true;
}

bool shell_start(struct shell *shell, struct runtime *runtime, struct error *err)
{
    shell->state_fd = memfd_create("state", MFD_CLOEXEC);
    if (!child_init(&shell->child, runtime, err))
        return false;
    return start_bash(shell, err);
}

void shell_free(struct shell *shell)
{
    if (shell->child.runtime != NULL)
        closep(&shell->state_fd);
    child_free(&shell->child);
    buffer_free(&shell->version);
}

/* Replaces a bash that has exited. Ends the kernel if no state was saved, or if starting fails. */
static void restart_bash(struct shell *shell)
{
    if (lseek(shell->state_fd, 0, SEEK_END) <= 0)
        child_propagate_exit(&shell->child);

    AUTO(freep) char *how = exit_status_describe(shell->child.exit_status);
    runtime_send_text(shell->child.runtime);
    log_line("bash %s; a new one has its variables, functions, aliases and directory", how);
    struct error err;
    if (!start_bash(shell, &err)) {
        log_line("%s", err.text);
        child_propagate_exit(&shell->child);
    }
}

/*
 * Sends SIGINT to bash and to its commands. Bash comes first, because it must already have the
 * signal when the command that it is waiting for exits.
 */
static void interrupt_all(const struct child *child)
{
    processes_signal_one(child->pid, SIGINT);
    child_signal_others(child, SIGINT);
}

struct shell_outcome shell_run_request(struct shell *shell, struct span request,
                                       struct buffer *response)
{
    struct child *child = &shell->child;
    child_write_request(child, request);
    child_send_byte(child);

    /* Bash's first message says that it can be interrupted. An earlier interrupt waits for that. */
    bool has_started = false;
    struct shell_outcome outcome = {0};
    for (;;) {
        int timeout_ms = outcome.was_interrupted ? SIGINT_REPEAT_MS : -1;
        switch (child_wait(child, timeout_ms, -1, response)) {
        case CHILD_MESSAGE:
            if (has_started)
                return outcome;
            has_started = true;
            if (outcome.was_interrupted)
                interrupt_all(child);
            break;
        case CHILD_INTERRUPTED:
            outcome.was_interrupted = true;
            if (has_started)
                interrupt_all(child);
            break;
        case CHILD_TIMEOUT:
            /* Repeat the signal to bash only, so that its commands have time to clean up. */
            processes_signal_one(child->pid, SIGINT);
            break;
        case CHILD_EXITED:
            restart_bash(shell);
            outcome.has_exited = true;
            return outcome;
        case CHILD_OTHER_READABLE:
            break;
        }
    }
}

void shell_idle(struct shell *shell, int fd)
{
    AUTO(buffer_free) struct buffer ignored_message = {0};
    for (;;) {
        enum child_event event = child_wait(&shell->child, -1, fd, &ignored_message);
        if (event == CHILD_OTHER_READABLE)
            return;
        if (event == CHILD_EXITED)
            restart_bash(shell);
    }
}
