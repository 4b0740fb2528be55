#include "gateway/isolation/bubblewrap.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "gateway/isolation/sandbox_memory.h"
#include "support/memory.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>

/*
 * The sandbox's init process. Its stdin is one end of the handshake socket. The script writes a
 * byte there to report that the namespaces are ready, and Linux attaches the script's pid to that
 * byte. It then waits for a line, which releases it. If the gateway dies first, the script exits.
 * $1 is a limit on each process's memory in KiB, or is empty. The rest is the command.
 */
static const char init_script[] =
    "echo >&0 && read -r _ && { [ -z \"$1\" ] || ulimit -d \"$1\"; } && shift && umask 022 && "
    "/bin/cp -R " SANDBOX_SKELETON_PATH "/. / && exec \"$@\" </dev/null";

/* The script's $0, which the shell puts in its error messages. */
#define INIT_SCRIPT_NAME "doorman"

enum bubblewrap_state {
    BUBBLEWRAP_STARTING, /* the init process has not been released */
    BUBBLEWRAP_RUNNING,
    BUBBLEWRAP_KILLED,
    BUBBLEWRAP_FAILED, /* killed because its set-up failed; `failure` says how */
};

struct bubblewrap {
    enum bubblewrap_state state; /* changed only by set_state */
    struct error failure;
    struct host *host;
    struct limits limits;
    const struct bubblewrap_observer *observer;
    void *arg;
    struct sockaddr_un address; /* of the command's listening socket */
    struct process_tree *tree;  /* bwrap and all that it starts; NULL once bwrap has exited */
    struct tail *output;        /* NULL after bubblewrap_close_output */
    struct child_watch inotify_helper; /* the child of inotify_share_apply */
    int handshake_fd;
    struct event *handshake_event;
    pid_t init_pid; /* 0 until the init process has reported */
    int init_pidfd;
    struct limiter *limiter;
    struct sandbox_memory *memory; /* NULL without a memory cgroup */
};

/* State changes. */

static bool is_killed(const struct bubblewrap *bubblewrap)
{
    return bubblewrap->state == BUBBLEWRAP_KILLED || bubblewrap->state == BUBBLEWRAP_FAILED;
}

/*
 * Kills the init process, or the whole tree while the init process is still unknown. When the init
 * process of a pid namespace dies, Linux kills the rest, and then bwrap exits.
 */
static void send_sigkill(const struct bubblewrap *bubblewrap)
{
    if (bubblewrap->init_pidfd >= 0)
        syscall(SYS_pidfd_send_signal, bubblewrap->init_pidfd, SIGKILL, NULL, 0);
    else if (bubblewrap->tree != NULL)
        process_tree_signal(bubblewrap->tree, SIGKILL);
}

/* Enters a state, and makes the processes follow. A failed sandbox stays failed. */
static void set_state(struct bubblewrap *bubblewrap, enum bubblewrap_state state)
{
    if (bubblewrap->state != BUBBLEWRAP_FAILED)
        bubblewrap->state = state;

    switch (bubblewrap->state) {
    case BUBBLEWRAP_STARTING:
        break;
    case BUBBLEWRAP_RUNNING:
        system_write(bubblewrap->handshake_fd, span_of("\n"));
        closep(&bubblewrap->handshake_fd);
        break;
    case BUBBLEWRAP_KILLED:
    case BUBBLEWRAP_FAILED:
        send_sigkill(bubblewrap);
        break;
    }
}

bool bubblewrap_release(struct bubblewrap *bubblewrap)
{
    if (is_killed(bubblewrap))
        return false;
    set_state(bubblewrap, BUBBLEWRAP_RUNNING);
    return true;
}

void bubblewrap_kill(struct bubblewrap *bubblewrap)
{
    set_state(bubblewrap, BUBBLEWRAP_KILLED);
}

void bubblewrap_fail(struct bubblewrap *bubblewrap, const struct error *err)
{
    bubblewrap->failure = *err;
    set_state(bubblewrap, BUBBLEWRAP_FAILED);
}

/* Ending. */

static void on_bwrap_exited(struct bubblewrap *bubblewrap, struct exit_status exit_status)
{
    struct span output = span_of("");
    if (bubblewrap->output != NULL) {
        tail_read_now(bubblewrap->output);
        output = span_trim(tail_text(bubblewrap->output));
    }

    /* Output comes first, since a step of the set-up may have failed only because bwrap had. */
    if (bubblewrap->state == BUBBLEWRAP_FAILED && output.size == 0) {
        bubblewrap->observer->ended(bubblewrap->arg, &bubblewrap->failure);
        return;
    }
    AUTO(freep) char *how = exit_status_describe(exit_status);
    enum error_kind kind = bubblewrap->init_pid == 0 ? ERROR_FORBIDDEN : ERROR_SYSTEM;
    struct error why;
    error_set(&why, kind, "%.*s%sthe sandbox %s", (int)output.size, output.data,
              output.size > 0 ? "; " : "", how);
    bubblewrap->observer->ended(bubblewrap->arg, &why);
}

static void on_tree_changed(void *arg)
{
    struct bubblewrap *bubblewrap = arg;
    struct exit_status exit_status;
    if (!process_tree_has_exited(bubblewrap->tree, &exit_status))
        return;
    send_sigkill(bubblewrap); /* if bwrap was killed, its init process may be left */
    process_tree_free(bubblewrap->tree);
    bubblewrap->tree = NULL;
    on_bwrap_exited(bubblewrap, exit_status);
}

void bubblewrap_free(struct bubblewrap *bubblewrap)
{
    bubblewrap_kill(bubblewrap);
    process_tree_free(bubblewrap->tree);
    reaper_unwatch(&bubblewrap->inotify_helper);
    sandbox_memory_free(bubblewrap->memory);
    limiter_free(bubblewrap->limiter);
    tail_free(bubblewrap->output);
    if (bubblewrap->handshake_event != NULL)
        event_free(bubblewrap->handshake_event);
    closep(&bubblewrap->handshake_fd);
    closep(&bubblewrap->init_pidfd);
    unlink(bubblewrap->address.sun_path);
    free(bubblewrap);
}

/* The handshake with the init process. */

static void on_inotify_limited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct bubblewrap *bubblewrap = CONTAINER_OF(watch, struct bubblewrap, inotify_helper);
    if (is_killed(bubblewrap))
        return;
    int errnum = exit_status.signal != 0 ? EINTR : exit_status.status;
    if (errnum == 0) {
        bubblewrap->observer->confined(bubblewrap->arg, bubblewrap->init_pid);
        return;
    }
    struct error err;
    error_fill(&err, ERROR_SYSTEM, errnum, "cannot limit the sandbox's use of inotify");
    bubblewrap_fail(bubblewrap, &err);
}

static void limit_inotify(struct bubblewrap *bubblewrap)
{
    struct host *host = bubblewrap->host;
    bubblewrap->inotify_helper.ended = on_inotify_limited;
    pid_t pid;
    struct error err;
    if (!inotify_share_apply(host->inotify_share, bubblewrap->init_pid, &pid, &err) ||
        !reaper_watch(host->reaper, &bubblewrap->inotify_helper, pid, &err))
        bubblewrap_fail(bubblewrap, &err);
}

static void on_limits_applied(void *arg, const struct error *err)
{
    struct bubblewrap *bubblewrap = arg;
    if (err != NULL)
        bubblewrap_fail(bubblewrap, err);
    else if (!is_killed(bubblewrap))
        limit_inotify(bubblewrap);
}

/* Reads one byte from a Unix socket and returns its sender's pid, or 0 if the peer has closed. */
static pid_t receive_sender_pid(int fd)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    char byte;
    struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = &byte, .iov_len = 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    struct ucred sender = {0};
    if (recvmsg(fd, &message, 0) == 1 && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return sender.pid;
}

static void on_init_reported(evutil_socket_t fd, short what, void *arg)
{
    struct bubblewrap *bubblewrap = arg;
    bubblewrap->init_pid = receive_sender_pid(fd);
    if (bubblewrap->init_pid == 0)
        return; /* bwrap has failed, and on_bwrap_exited will report why */

    bubblewrap->init_pidfd = (int)syscall(SYS_pidfd_open, bubblewrap->init_pid, 0);
    if (bubblewrap->init_pidfd < 0) {
        struct error err;
        error_fill(&err, ERROR_SYSTEM, errno, "cannot hold the sandbox's first process");
        bubblewrap_fail(bubblewrap, &err);
        return;
    }
    limiter_apply(bubblewrap->limiter, bubblewrap->init_pid, bubblewrap->limits, on_limits_applied,
                  bubblewrap);
}

/* Makes the handshake socket pair. Returns the init process's end, or -1 with errno set. */
static int open_handshake(struct bubblewrap *bubblewrap)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    bubblewrap->handshake_fd = pair[0];
    setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    bubblewrap->handshake_event = memory_check(
        event_new(bubblewrap->host->base, pair[0], EV_READ, on_init_reported, bubblewrap));
    event_add(bubblewrap->handshake_event, NULL);
    return pair[1];
}

/* Starting. */

/*
 * Returns the command's listening socket, or -1 with errno set. The socket's path names the
 * directory by its descriptor, because sun_path has room for only 107 bytes.
 */
static int open_listener(struct bubblewrap *bubblewrap, const char *id)
{
    struct sockaddr_un *address = &bubblewrap->address;
    address->sun_family = AF_UNIX;
    snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s",
             bubblewrap->host->sockets_fd, id);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)address, sizeof *address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

/*
 * Returns a file for bwrap's --args, or -1 with errno set. The options go in a file because they
 * include environment variables, which `ps` would show on a command line.
 */
static int open_options_file(const struct list *options)
{
    AUTO(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < options->count; i++)
        buffer_add(&text, options->items[i], strlen(options->items[i]) + 1);
    return system_memory_file(buffer_span(&text));
}

/*
 * Returns the init script's $1, which the caller frees. Without a cgroup, the script sets the
 * memory limit instead of the limiter, which would need CAP_SYS_RESOURCE for another user's
 * process.
 */
static char *take_process_memory_limit(struct bubblewrap *bubblewrap)
{
    int memory_mb = bubblewrap->limits.memory_mb;
    if (memory_mb == 0 || limiter_memory_cgroup(bubblewrap->limiter) != NULL)
        return text_copy("");
    bubblewrap->limits.memory_mb = 0;
    return text_format("%lld", memory_mb * 1024LL);
}

static bool spawn_bwrap(struct bubblewrap *bubblewrap, struct bubblewrap_spec spec,
                        struct error *err)
{
    struct host *host = bubblewrap->host;
    AUTO(closep) int listener_fd = open_listener(bubblewrap, spec.id);
    AUTO(closep) int options_fd = open_options_file(spec.options);
    AUTO(closep) int seccomp_fd = system_memory_file(buffer_span(&host->seccomp_program));
    if (listener_fd < 0 || options_fd < 0 || seccomp_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int init_handshake_fd = open_handshake(bubblewrap);
    if (init_handshake_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int output_fd = -1;
    if (!tail_new(host->base, &bubblewrap->output, &output_fd, err))
        return false;

    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, host->bwrap_path, "--args", "4", "--seccomp", "5");
    LIST_ADD(&argv, "--setenv", "E2B_SANDBOX_ID", spec.id);
    bubblewrap->memory = sandbox_memory_new(host->cgroup_root, bubblewrap->limiter, spec.id, &argv);
    LIST_ADD(&argv, "/bin/sh", "-c", init_script, INIT_SCRIPT_NAME);
    list_add(&argv, take_process_memory_limit(bubblewrap));
    list_add_all(&argv, spec.command);
    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = init_handshake_fd,
        .output_fd = output_fd,
        .error_fd = output_fd,
        .more_fds = {listener_fd, options_fd, seccomp_fd}, /* descriptors 3, 4 and 5 */
        .descriptor_limit = &host->descriptor_limit,
        .account = host->account,
    };
    pid_t pid;
    return process_tree_spawn(bubblewrap->tree, &plan, &pid, err);
}

bool bubblewrap_start(struct host *host, struct bubblewrap_spec spec,
                      const struct bubblewrap_observer *observer, void *arg,
                      struct bubblewrap **out, struct error *err)
{
    struct bubblewrap *bubblewrap = NEW(struct bubblewrap);
    *bubblewrap = (struct bubblewrap){
        .state = BUBBLEWRAP_STARTING,
        .host = host,
        .limits = spec.limits,
        .limiter = limiter_new(host->cgroup_root, OOM_SCORE_SANDBOX),
        .observer = observer,
        .arg = arg,
        .tree = process_tree_new(&host->process_trees, on_tree_changed, bubblewrap),
        .handshake_fd = -1,
        .init_pidfd = -1,
    };
    if (!limiter_make_memory_cgroup(bubblewrap->limiter, spec.limits, err) ||
        !spawn_bwrap(bubblewrap, spec, err)) {
        bubblewrap_free(bubblewrap);
        return false;
    }
    *out = bubblewrap;
    return true;
}

/* While the sandbox runs. */

const char *bubblewrap_socket_path(const struct bubblewrap *bubblewrap)
{
    return bubblewrap->address.sun_path;
}

void bubblewrap_listen_to_output(struct bubblewrap *bubblewrap, tail_listener *listener, void *arg)
{
    tail_listen(bubblewrap->output, listener, arg);
}

void bubblewrap_close_output(struct bubblewrap *bubblewrap)
{
    tail_free(bubblewrap->output);
    bubblewrap->output = NULL;
}

struct bubblewrap_usage bubblewrap_measure(const struct bubblewrap *bubblewrap)
{
    AUTO(freep) char *root = text_format("/proc/%d/root", bubblewrap->init_pid);
    struct statvfs disk = {0};
    statvfs(root, &disk);
    return (struct bubblewrap_usage){
        .processes = processes_namespace_usage(bubblewrap->init_pid),
        .disk_bytes = (long long)((disk.f_blocks - disk.f_bfree) * disk.f_frsize),
    };
}
