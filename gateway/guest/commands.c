#include "gateway/guest/commands.h"

#include "common/process/login_shell.h"
#include "common/process/oom_score.h"
#include "common/process/spawn.h"
#include "gateway/guest/users.h"
#include "protocol/document.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/wait.h>

enum {
    READY_DEADLINE_S = 600,
    RESTORED_READY_DEADLINE_MS = 30000,

    /* The ready command is repeated after a tenth of the time so far, within these bounds. */
    MIN_READY_INTERVAL_MS = 10,
    MAX_READY_INTERVAL_MS = 2000,

    /* A ready command that keeps failing is quoted after this long, and after each doubling. */
    FIRST_REPORT_MS = 2000,
    MAX_QUOTED_SIZE = 500,
};

static bool start_shell(const struct guest *guest, const char *user, const char *command,
                        int output_fd, pid_t *pid, struct error *err)
{
    AUTO(account_free) struct account account = {0};
    if (!users_find(user, &account, err))
        return false;
    if (access("/bin/bash", X_OK) < 0)
        return error_set(err, ERROR_INVALID, "the image has no bash");
    AUTO(list_free) struct list variables = {0};
    list_add_all(&variables, &account.variables);
    list_add(&variables, text_format("PATH=%s", system_variable("PATH", "")));
    document_list_variables(guest->build_variables, &variables);
    login_shell_keep_path(&variables);

    const char *home = system_can_enter(account.home) ? account.home : "/";
    const struct spawn_plan plan = {
        .argv = (char *[]){"/bin/bash", "-l", "-c", (char *)command, NULL},
        .cwd = guest->workdir != NULL ? guest->workdir : home,
        .variables = &variables,
        .output_fd = output_fd,
        .error_fd = output_fd,
        .account = &account,
    };
    if (!spawn(&plan, pid, err))
        return false;
    oom_score_set(*pid, OOM_SCORE_USER_CODE);
    return true;
}

/*
 * Reaps any child, since this process is the sandbox's first. Returns its pid, or 0 if there is
 * none.
 */
static pid_t reap_child(int options, int *status)
{
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | options) < 0)
        return 0;
    *status = exit_status_as_shell(exit_status_from_siginfo(&info));
    return info.si_pid;
}

bool commands_run(const struct guest *guest, const char *user, const char *command, int *status,
                  struct error *err)
{
    pid_t shell;
    if (!start_shell(guest, user, command, STDOUT_FILENO, &shell, err))
        return false;
    for (pid_t reaped; (reaped = reap_child(0, status)) != shell;)
        if (reaped == 0)
            return error_errno(err, "cannot wait for the command");
    return true;
}

/*
 * Runs the ready command once, and sets *ready_status. Fails if the start command fails meanwhile.
 */
static bool try_ready_command(const struct guest *guest, pid_t start_pid, int output_fd,
                              int *ready_status, struct error *err)
{
    pid_t ready_pid;
    if (!start_shell(guest, guest->user, guest->ready, output_fd, &ready_pid, err))
        return false;
    bool has_ended = false;
    int status = 0;
    for (pid_t reaped; (reaped = reap_child(has_ended ? WNOHANG : 0, &status)) != 0;) {
        if (reaped == start_pid && status != 0)
            return error_set(err, ERROR_INVALID, "the start command exited with status %d", status);
        if (reaped == ready_pid) {
            has_ended = true;
            *ready_status = status;
        }
    }
    return true;
}

static void report_attempt(int attempt_fd, int status, int output_fd)
{
    char output[MAX_QUOTED_SIZE];
    ssize_t size = pread(attempt_fd, output, sizeof output, 0);
    struct span text = span_trim((struct span){output, (size_t)MAX(size, 0)});
    dprintf(output_fd, "cellrun: the ready command still exits with status %d%s%.*s\n", status,
            text.size > 0 ? ": " : "", (int)text.size, text.data);
}

static void on_deadline(int number)
{
    static const char message[] = "cellrun: the ready command did not succeed within ten minutes\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

bool commands_start_and_await(const struct guest *guest, int output_fd, struct error *err)
{
    pid_t start_pid = 0;
    if (guest->start != NULL &&
        !start_shell(guest, guest->user, guest->start, output_fd, &start_pid, err))
        return error_wrap(err, "the start command");
    signal(SIGALRM, on_deadline);
    alarm(READY_DEADLINE_S);
    int64_t started_ms = system_monotonic_ms();
    int64_t next_report_ms = FIRST_REPORT_MS;
    while (guest->ready != NULL) {
        AUTO(closep) int attempt_fd = system_memory_file(span_of(""));
        int status = EXIT_FAILURE;
        if (!try_ready_command(guest, start_pid, attempt_fd, &status, err))
            return false;
        if (status == 0)
            break;
        int64_t elapsed_ms = system_monotonic_ms() - started_ms;
        if (guest->is_restored && elapsed_ms > RESTORED_READY_DEADLINE_MS)
            return error_set(err, ERROR_TIMEOUT, "the ready command did not succeed");
        if (elapsed_ms >= next_report_ms) {
            report_attempt(attempt_fd, status, output_fd);
            next_report_ms = 2 * elapsed_ms;
        }
        int64_t interval_ms = MAX(elapsed_ms / 10, MIN_READY_INTERVAL_MS);
        usleep((useconds_t)MIN(interval_ms, MAX_READY_INTERVAL_MS) * 1000);
    }
    alarm(0);
    return true;
}
