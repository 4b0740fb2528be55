#include "kernels/runtime/fork.h"

#include "support/scoped.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    DETACH_TIMEOUT_MS = 5000
};

/*
 * Forks through an intermediate process that exits at once, which leaves the copy an orphan.
 * Returns 0 in the copy. In the original, returns a positive number that is not the copy's pid, or
 * -1 with errno set.
 *
 * The intermediate process comes from vfork(), so the page tables are copied once and not twice.
 * With a plain fork() there, forking a context takes about 20% longer if it is empty, 50% if it has
 * imported pandas, and 70% if it holds 500 MB. POSIX does not allow fork() after vfork(), but Linux
 * and glibc do what is needed: the original is suspended meanwhile, and the copy shares no memory
 * with it.
 */
static pid_t fork_orphan(void)
{
    volatile int errnum = 0;      /* set by the intermediate process, which shares this memory */
    pid_t intermediate = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (intermediate == 0) {
        pid_t copy = fork(); /* NOLINT(clang-analyzer-unix.Vfork) */
        if (copy == 0)
            return 0;
        errnum = copy < 0 ? errno : 0;
        _exit(0);
    }
    if (intermediate < 0)
        return -1;
    TEMP_FAILURE_RETRY(waitpid(intermediate, NULL, 0));
    errno = errnum;
    return errnum == 0 ? intermediate : -1;
}

/* Reads a message of exactly `size` bytes. Returns false on a timeout, or if the peer is gone. */
static bool await_message(int fd, void *message, size_t size)
{
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    if (poll(&readable, 1, DETACH_TIMEOUT_MS) != 1)
        return false;
    return read(fd, message, size) == (ssize_t)size;
}

/* The copy's side of the handshake: detaches, sends its pid, and waits for the acknowledgement. */
static void set_up_copy(int fd, fork_detach_callback *detach, void *arg)
{
    pid_t self = setsid();
    detach(arg, fd);
    if (send(fd, &self, sizeof self, MSG_NOSIGNAL) < 0)
        _exit(EXIT_FAILURE);

    /*
     * The acknowledgement means that the intermediate process is gone. If the parent-death signal
     * were set earlier, that process's exit would kill the copy.
     */
    char acknowledgement;
    if (!await_message(fd, &acknowledgement, 1))
        _exit(EXIT_FAILURE);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* The original's side of the handshake: receives the copy's pid, and acknowledges it. */
static bool await_copy(int fd, pid_t *pid)
{
    if (!await_message(fd, pid, sizeof *pid))
        return false;
    return send(fd, "", 1, MSG_NOSIGNAL) >= 0;
}

bool fork_detached(fork_detach_callback *detach, void *arg, pid_t *pid, struct error *err)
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
        set_up_copy(copy_fd, detach, arg);
        return true;
    }

    closep(&copy_fd);
    if (!await_copy(original_fd, pid))
        return error_set(err, ERROR_SYSTEM, "the copy hung or died as it was made");
    return true;
}
