#include "kernels/runtime/fork.h"

#include "support/scoped.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    DETACH_DEADLINE_MS = 5000
};

/*
 * Runs in a go-between that only forks and exits. It borrows the original's memory, so the page
 * tables are copied once and not twice; POSIX promises nothing after vfork, but Linux and glibc do
 * what is needed: the original is suspended meanwhile, and the copy gets its own of everything.
 */
static pid_t fork_orphan(void)
{
    volatile int errnum = 0;
    pid_t between = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (between == 0) {
        pid_t copy = fork(); /* NOLINT(clang-analyzer-unix.Vfork) */
        if (copy == 0)
            return 0;
        errnum = copy < 0 ? errno : 0;
        _exit(0);
    }
    if (between < 0)
        return -1;
    TEMP_FAILURE_RETRY(waitpid(between, NULL, 0));
    errno = errnum;
    return errnum == 0 ? between : -1;
}

static bool await_message(int fd, void *message, size_t size)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    return poll(&readable, 1, DETACH_DEADLINE_MS) == 1 && read(fd, message, size) == (ssize_t)size;
}

/* The original's answer says that the go-between is gone, whose death must not be ours. */
static void become_copy(int fd, void (*detach)(void *arg, int except_fd), void *arg)
{
    pid_t self = setsid();
    detach(arg, fd);
    if (send(fd, &self, sizeof self, MSG_NOSIGNAL) < 0 || !await_message(fd, &(char){0}, 1))
        _exit(EXIT_FAILURE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

bool split_process(void (*detach)(void *arg, int except_fd), void *arg, pid_t *pid,
                   struct error *err)
{
    BLOCK_SIGNALS();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot fork");
    AUTO(closep) int original_fd = ends[0];
    AUTO(closep) int copy_fd = ends[1];

    *pid = fork_orphan();
    if (*pid < 0)
        return error_errno(err, "cannot fork");
    if (*pid == 0) {
        closep(&original_fd);
        become_copy(copy_fd, detach, arg);
        return true;
    }

    closep(&copy_fd);
    if (!await_message(original_fd, pid, sizeof *pid) || send(original_fd, "", 1, MSG_NOSIGNAL) < 0)
        return error_set(err, ERROR_SYSTEM, "the copy hung or died as it was made");
    return true;
}
