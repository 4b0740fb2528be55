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
    READ_SIZE = 256 * 1024
};

/* SIG_IGN would be inherited, and a shell cannot trap what was ignored at its start. */
static void do_nothing(int number)
{
}

bool child_init(struct child *child, struct runtime *runtime, struct error *err)
{
    *child = (struct child){
        .runtime = runtime,
        .pid_fd = -1,
        .socket_fd = -1,
        .order_fd = memfd_create("order", MFD_CLOEXEC),
        .interrupt_fd = eventfd(0, EFD_CLOEXEC),
    };
    signal(SIGINT, do_nothing);
    return (child->order_fd >= 0 && child->interrupt_fd >= 0) ||
           error_errno(err, "cannot make a descriptor");
}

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
        kill(child->pid, SIGKILL);
        reap(child);
    }
    child_signal_others(child, SIGKILL);
    closep(&child->order_fd);
    closep(&child->interrupt_fd);
}

/* It leads a group of its own, so that a cell's `kill 0` spares the kernel. */
static _Noreturn void become(struct child_plan plan, int socket_fd)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (dup2(socket_fd, plan.socket_at) >= 0 && (plan.cwd == NULL || chdir(plan.cwd) == 0))
        execvp(plan.argv[0], plan.argv);
    log_line("cannot run %s: %s", plan.argv[0], strerror(errno));
    _exit(127);
}

bool child_start(struct child *child, struct child_plan plan, struct buffer *greeting,
                 struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start %s", plan.argv[0]);
    child->socket_fd = ends[0];
    AUTO(closep) int its_fd = ends[1];
    if ((child->pid = fork()) == 0)
        become(plan, its_fd);
    if (child->pid < 0 || (child->pid_fd = (int)syscall(SYS_pidfd_open, child->pid, 0)) < 0)
        return error_errno(err, "cannot start %s", plan.argv[0]);
    closep(&its_fd);

    enum child_event event;
    while ((event = child_wait(child, -1, -1, greeting)) != CHILD_ENDED)
        if (event == CHILD_MESSAGE)
            return true;
    AUTO(freep) char *how = exit_status_describe(child->exit_status);
    return error_set(err, ERROR_SYSTEM, "%s %s", plan.argv[0], how);
}

char *child_path_of(int fd)
{
    return text_format("/proc/%d/fd/%d", getpid(), fd);
}

void child_set_order(const struct child *child, struct span order)
{
    if (lseek(child->order_fd, 0, SEEK_SET) < 0 || !system_write(child->order_fd, order) ||
        ftruncate(child->order_fd, (off_t)order.size) < 0)
        memory_exhausted();
}

void child_nudge(const struct child *child)
{
    send(child->socket_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Looks from `from` on, since what came earlier holds no end. */
static bool take_message(struct child *child, size_t from, struct buffer *message)
{
    struct span all = buffer_span(&child->received);
    const char *end = memchr(all.data + from, '\0', all.size - from);
    if (end == NULL)
        return false;
    buffer_clear(message);
    buffer_add(message, all.data, (size_t)(end - all.data));
    buffer_drop(&child->received, message->size + 1);
    return true;
}

/* Returns whether there was anything to read. */
static bool receive(struct child *child)
{
    char *room = buffer_reserve(&child->received, READ_SIZE);
    ssize_t size = recv(child->socket_fd, room, READ_SIZE, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno == ECONNRESET))
        closep(&child->socket_fd);
    child->received.size += size > 0 ? (size_t)size : 0;
    return size > 0;
}

enum child_event child_wait(struct child *child, int timeout_ms, int other_fd,
                            struct buffer *message)
{
    enum {
        INTERRUPT,
        SOCKET,
        PROCESS,
        OTHER,
        WATCHED
    };
    for (size_t searched = 0; !take_message(child, searched, message);) {
        searched = child->received.size;
        if (child->pid == 0)
            return CHILD_ENDED;
        struct pollfd watched[WATCHED] = {
            [INTERRUPT] = {child->interrupt_fd, POLLIN, 0},
            [SOCKET] = {child->socket_fd, POLLIN, 0},
            [PROCESS] = {child->pid_fd, POLLIN, 0},
            [OTHER] = {other_fd, POLLIN, 0},
        };
        if (TEMP_FAILURE_RETRY(poll(watched, WATCHED, timeout_ms)) == 0)
            return CHILD_SILENT;

        if (watched[INTERRUPT].revents != 0) {
            eventfd_read(child->interrupt_fd, &(eventfd_t){0});
            if (runtime_was_interrupted(child->runtime)) /* else it was for an earlier request */
                return CHILD_INTERRUPTED;
        }
        bool has_more = watched[SOCKET].revents != 0 && receive(child);
        if (!has_more && watched[PROCESS].revents != 0) {
            reap(child);
            return CHILD_ENDED;
        }
        if (watched[OTHER].revents != 0 && watched[PROCESS].revents == 0)
            return CHILD_SILENT;
    }
    return CHILD_MESSAGE;
}

void child_note_interrupt(const struct child *child)
{
    eventfd_write(child->interrupt_fd, 1);
}

static bool is_other_in_session(pid_t pid, const void *arg)
{
    const struct child *child = arg;
    return getsid(pid) == getpid() && pid != child->pid;
}

void child_signal_others(const struct child *child, int number)
{
    processes_signal((struct process_set){.includes = is_other_in_session, .arg = child}, number);
}

void child_share_fate(const struct child *child)
{
    runtime_last_words();
    if (child->exit_status.signal != 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(child->exit_status.signal, SIG_DFL);
        raise(child->exit_status.signal);
    }
    _exit(child->exit_status.status);
}
