/*
 * Getting a copy of this process into a sandbox takes three processes:
 *
 * 1. A helper joins the sandbox's namespaces, which the fork server itself must stay out of.
 * 2. Its child, the first copy, is in the sandbox's pid namespace, and confines itself. Its parent
 *    is outside, so the sandbox could neither wait for it nor reap it.
 * 3. The first copy therefore forks the second and exits, and the sandbox's server adopts that one.
 *
 * Only the helper comes from vfork(). The others can be killed along with the sandbox at any
 * moment, so they must not share the fork server's memory.
 */
#include "kernels/python/sandbox_fork.h"

#include "support/confinement.h"
#include "support/log.h"
#include "support/scoped.h"

#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                 CLONE_NEWUTS | CLONE_NEWCGROUP,
};

/*
 * Returns 0 in the first copy. In the fork server, returns a positive number, or -1 with errno set.
 * kernels/runtime/fork.c explains why fork() may follow vfork().
 */
static pid_t fork_in_namespaces(int init_pidfd)
{
    volatile int errnum = 0; /* set by the helper, which shares this memory */
    pid_t helper = vfork();  /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (helper == 0) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork) */
        pid_t copy = setns(init_pidfd, NAMESPACES) < 0 ? -1 : fork();
        if (copy == 0)
            return 0;
        errnum = copy < 0 ? errno : 0;
        _exit(0);
    }
    if (helper < 0)
        return -1;
    TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
    errno = errnum;
    return errnum == 0 ? helper : -1;
}

/* Runs in the first copy. Returns true in the second, once the sandbox's server has adopted it. */
static bool confine_and_fork_orphan(int socket_fd, struct error *err)
{
    if (!confinement_apply(socket_fd, err))
        return false;
    AUTO(closep) int first_copy_fd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    pid_t second_copy = first_copy_fd < 0 ? -1 : fork();
    if (second_copy < 0)
        return error_errno(err, "cannot fork in the sandbox");
    if (second_copy > 0)
        _exit(EXIT_SUCCESS);

    setsid();
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = first_copy_fd, .events = POLLIN}, 1, -1)) <
        0)
        return error_errno(err, "cannot wait to be adopted");
    return true;
}

/* Returns what fork_in_namespaces does, but 0 only in the second copy. */
static pid_t fork_into_sandbox(int init_pidfd, int socket_fd)
{
    BLOCK_SIGNALS();
    pid_t pid = fork_in_namespaces(init_pidfd);
    struct error err;
    if (pid == 0 && !confine_and_fork_orphan(socket_fd, &err)) {
        log_line("%s", err.text);
        _exit(EXIT_FAILURE);
    }
    return pid;
}

PyObject *native_fork_into_sandbox(PyObject *module, PyObject *args)
{
    int init_pidfd;
    int socket_fd;
    if (!PyArg_ParseTuple(args, "ii", &init_pidfd, &socket_fd))
        return NULL;
    PyOS_BeforeFork();
    pid_t pid = fork_into_sandbox(init_pidfd, socket_fd);
    int errnum = errno;
    if (pid == 0)
        PyOS_AfterFork_Child();
    else
        PyOS_AfterFork_Parent();
    errno = errnum;
    return pid < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyBool_FromLong(pid == 0);
}
