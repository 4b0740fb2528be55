#include "common/process/janitor.h"

#include "support/scoped.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static _Noreturn void run_janitor(int fd, void (*clean_up)(void *arg), void *arg)
{
    setsid();
    prctl(PR_SET_NAME, "janitor");
    dup2(fd, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    clean_up(arg);
    _exit(0);
}

int janitor_start(void (*clean_up)(void *arg), void *arg)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO(closep) int theirs = ends[0];
    AUTO(closep) int ours = ends[1];
    BLOCK_SIGNALS();
    pid_t pid = fork();
    if (pid == 0)
        run_janitor(theirs, clean_up, arg);
    if (pid < 0)
        return -1;
    return take_fd(&ours);
}

/* The clean-up may wait for processes to be gone, and some of those are our own children. */
void janitor_finish(int *janitor_fd)
{
    struct pollfd janitor = {.fd = *janitor_fd, .events = POLLIN};
    if (shutdown(janitor.fd, SHUT_WR) == 0)
        while (poll(&janitor, 1, 1) <= 0)
            while (waitpid(-1, NULL, WNOHANG) > 0)
                continue;
    closep(janitor_fd);
}
