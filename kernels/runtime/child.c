#include "kernels/runtime/child.h"

#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    READ_SIZE = 256 * 1024,
    EXIT_CHECK_INTERVAL_MS = 50, /* where there are no pidfds, as under gVisor */
};

/*
 * The kernel's SIGINT handler. SIG_IGN will not do, because the child would inherit it, and a shell
 * cannot trap a signal that was ignored when the shell started.
 */
static void do_nothing(int signal_number)
{
}

bool child_init(struct child *child, struct runtime *runtime, struct error *err)
{
    *child = (struct child){
        .runtime = runtime,
        .pid_fd = -1,
        .socket_fd = -1,
        .request_fd = memfd_create("request", MFD_CLOEXEC),
        .interrupt_fd = eventfd(0, EFD_CLOEXEC),
    };
    signal(SIGINT, do_nothing);
    if (child->request_fd < 0 || child->interrupt_fd < 0)
        return error_errno(err, "cannot make a descriptor");
    return true;
}

/* Waits for the child to exit, records its exit status, and closes its pidfd and socket. */
static void reap(struct child *child)
{
    siginfo_t info = {0};
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->pid, &info, WEXITED));
    child->exit_status = exit_status_from_siginfo(&info);
    child->pid = 0;
    closep(&child->pid_fd);
    closep(&child->socket_fd);
    buffer_free(&child->received);
}

void child_free(struct child *child)
{
    if (child->runtime == NULL)
        return;
    if (child->pid > 0) {
        processes_signal_one(child->pid, SIGKILL);
        reap(child);
    }
    child_signal_others(child, SIGKILL);
    closep(&child->request_fd);
    closep(&child->interrupt_fd);
}

/* Runs in the child after fork(), and executes the interpreter. */
static _Noreturn void exec_child(struct child_spec spec, int socket_fd)
{
    setpgid(0, 0); /* so that `kill 0` in a cell does not reach the kernel */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool is_ready = dup2(socket_fd, spec.socket_fd) >= 0;
    if (is_ready && spec.cwd != NULL)
        is_ready = chdir(spec.cwd) == 0;
    if (is_ready)
        execvp(spec.argv[0], spec.argv);
    log_line("cannot run %s: %s", spec.argv[0], strerror(errno));
    _exit(127);
}

static bool spawn(struct child *child, struct child_spec spec, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start %s", spec.argv[0]);
    child->socket_fd = ends[0];
    AUTO(closep) int child_end_fd = ends[1];

    child->pid = fork();
    if (child->pid < 0)
        return error_errno(err, "cannot start %s", spec.argv[0]);
    if (child->pid == 0)
        exec_child(spec, child_end_fd);

    child->pid_fd = (int)syscall(SYS_pidfd_open, child->pid, 0);
    if (child->pid_fd < 0 && errno != ENOSYS)
        return error_errno(err, "cannot start %s", spec.argv[0]);
    return true;
}

bool child_start(struct child *child, struct child_spec spec, struct buffer *first_message,
                 struct error *err)
{
    if (!spawn(child, spec, err))
        return false;
    for (;;) {
        enum child_event event = child_wait(child, -1, -1, first_message);
        if (event == CHILD_MESSAGE)
            return true;
        if (event == CHILD_EXITED) {
            AUTO(freep) char *how = exit_status_describe(child->exit_status);
            return error_set(err, ERROR_SYSTEM, "%s %s", spec.argv[0], how);
        }
    }
}

char *child_fd_path(int fd)
{
    return text_format("/proc/%d/fd/%d", getpid(), fd);
}

void child_write_request(const struct child *child, struct span request)
{
    if (lseek(child->request_fd, 0, SEEK_SET) < 0)
        memory_exhausted();
    if (!system_write(child->request_fd, request))
        memory_exhausted();
    if (ftruncate(child->request_fd, (off_t)request.size) < 0)
        memory_exhausted();
}

void child_send_byte(const struct child *child)
{
    send(child->socket_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/*
 * Moves the first complete message from child->received to *message, or returns false if there is
 * none. The first searched_size bytes are known to hold no NUL, and are not searched again.
 */
static bool take_message(struct child *child, size_t searched_size, struct buffer *message)
{
    struct span all = buffer_span(&child->received);
    const char *end = memchr(all.data + searched_size, '\0', all.size - searched_size);
    if (end == NULL)
        return false;
    buffer_clear(message);
    buffer_add(message, all.data, (size_t)(end - all.data));
    buffer_drop(&child->received, message->size + 1);
    return true;
}

/* Reads from the socket into child->received, without blocking. Returns true if it got bytes. */
static bool receive(struct child *child)
{
    char *room = buffer_reserve(&child->received, READ_SIZE);
    ssize_t size = recv(child->socket_fd, room, READ_SIZE, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno == ECONNRESET))
        closep(&child->socket_fd);
    if (size <= 0)
        return false;
    child->received.size += (size_t)size;
    return true;
}

/* Like poll. `process` is the entry of `watched` that becomes readable when the child exits. */
static int poll_with_child(const struct child *child, struct pollfd *watched, nfds_t count,
                           struct pollfd *process, int timeout_ms)
{
    if (child->pid_fd >= 0)
        return (int)TEMP_FAILURE_RETRY(poll(watched, count, timeout_ms));
    for (;;) {
        siginfo_t info = {0};
        waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT);
        bool is_last = timeout_ms >= 0 && timeout_ms <= EXIT_CHECK_INTERVAL_MS;
        int wait_ms = is_last ? timeout_ms : EXIT_CHECK_INTERVAL_MS;
        int ready_count =
            (int)TEMP_FAILURE_RETRY(poll(watched, count, info.si_pid != 0 ? 0 : wait_ms));
        if (info.si_pid != 0) {
            process->revents = POLLIN;
            return ready_count + 1;
        }
        if (ready_count != 0 || is_last)
            return ready_count;
        if (timeout_ms > 0)
            timeout_ms -= wait_ms;
    }
}

enum child_event child_wait(struct child *child, int timeout_ms, int other_fd,
                            struct buffer *message)
{
    enum {
        INTERRUPT,
        SOCKET,
        PROCESS,
        OTHER,
        WATCHED_COUNT
    };
    size_t searched_size = 0;
    while (!take_message(child, searched_size, message)) {
        searched_size = child->received.size;
        if (child->pid == 0)
            return CHILD_EXITED;
        struct pollfd watched[WATCHED_COUNT] = {
            [INTERRUPT] = {.fd = child->interrupt_fd, .events = POLLIN},
            [SOCKET] = {.fd = child->socket_fd, .events = POLLIN},
            [PROCESS] = {.fd = child->pid_fd, .events = POLLIN},
            [OTHER] = {.fd = other_fd, .events = POLLIN},
        };
        if (poll_with_child(child, watched, WATCHED_COUNT, &watched[PROCESS], timeout_ms) == 0)
            return CHILD_TIMEOUT;

        if (watched[INTERRUPT].revents != 0) {
            eventfd_read(child->interrupt_fd, &(eventfd_t){0});
            /* The eventfd may be left over from an interrupt of an earlier request. */
            if (runtime_was_interrupted(child->runtime))
                return CHILD_INTERRUPTED;
        }
        bool has_received = false;
        if (watched[SOCKET].revents != 0)
            has_received = receive(child);

        /* Reap only when the socket is drained, so that the child's last messages are kept. */
        if (!has_received && watched[PROCESS].revents != 0) {
            reap(child);
            return CHILD_EXITED;
        }
        if (watched[OTHER].revents != 0 && watched[PROCESS].revents == 0)
            return CHILD_OTHER_READABLE;
    }
    return CHILD_MESSAGE;
}

void child_notify_interrupt(const struct child *child)
{
    eventfd_write(child->interrupt_fd, 1);
}

static bool is_other_in_session(pid_t pid, const void *arg)
{
    const struct child *child = arg;
    return getsid(pid) == getpid() && pid != child->pid;
}

void child_signal_others(const struct child *child, int signal_number)
{
    processes_signal((struct process_set){.includes = is_other_in_session, .arg = child},
                     signal_number);
}

void child_propagate_exit(const struct child *child)
{
    runtime_flush_before_exit();
    if (child->exit_status.signal != 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(child->exit_status.signal, SIG_DFL);
        raise(child->exit_status.signal);
    }
    _exit(child->exit_status.status);
}
