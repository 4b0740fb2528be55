#include "cli/foreground.h"

#include "support/log.h"
#include "support/processes.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* As in a shell. */
enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

static _Noreturn void become_command(char *const *argv, pid_t parent, const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(argv[0], argv);
    int errnum = errno;
    log_line("cannot run %s: %s", argv[0], strerror(errnum));
    _exit(errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

/* The terminal signals its whole foreground group, which includes the command. */
static bool is_from_terminal(const siginfo_t *info)
{
    return info->si_code == SI_KERNEL && (info->si_signo == SIGINT || info->si_signo == SIGQUIT);
}

int foreground_run(char *const *argv)
{
    static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t earlier_mask;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &earlier_mask);

    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become_command(argv, parent, &earlier_mask);
    if (pid < 0) {
        log_line("cannot run %s: %s", argv[0], strerror(errno));
        return W_EXITCODE(EXIT_CANNOT_EXECUTE, 0);
    }

    int status;
    while (waitpid(pid, &status, WNOHANG) != pid) {
        siginfo_t info;
        if (sigwaitinfo(&signals, &info) > 0 && info.si_signo != SIGCHLD &&
            !is_from_terminal(&info))
            processes_signal_one(pid, info.si_signo);
    }
    return status;
}

int foreground_end_alike(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    if (WTERMSIG(status) == SIGINT) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
        raise(SIGINT);
    }
    return EXIT_SIGNAL_BASE + WTERMSIG(status);
}
