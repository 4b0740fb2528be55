#include "gateway/isolation/bubblewrap.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "gateway/isolation/paths.h"
#include "gateway/isolation/sandbox_memory.h"
#include "support/confinement.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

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
    bool is_sandbox;           /* false for a shared fork server */
    struct process_tree *tree; /* bwrap and all that it starts; NULL once bwrap has exited */
    struct tail *output;       /* NULL after bubblewrap_close_output */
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
 * When the init process of a pid namespace dies, Linux kills the rest, and then bwrap exits. That
 * is quicker than searching for the tree's processes, but only a sandbox has such a namespace.
 */
static void send_sigkill(const struct bubblewrap *bubblewrap)
{
    if (bubblewrap->is_sandbox && bubblewrap->init_pidfd >= 0)
        syscall(SYS_pidfd_send_signal, bubblewrap->init_pidfd, SIGKILL, NULL, 0);
    else if (bubblewrap->tree != NULL)
        process_tree_signal(bubblewrap->tree, SIGKILL);
}

/* Enters a state, and makes the processes follow. A failed sandbox stays failed. */
static void set_state(struct bubblewrap *bubblewrap, enum bubblewrap_state state)
{
    if (bubblewrap->state != BUBBLEWRAP_FAILED)
        bubblewrap->state = state;
    if (is_killed(bubblewrap))
        send_sigkill(bubblewrap);
}

bool bubblewrap_send_confinement(const struct bubblewrap *bubblewrap, int socket_fd,
                                 struct error *err)
{
    AUTO(packet_fds_close) struct packet_fds cgroup_fds = {0};
    if (!limiter_open_cgroups(bubblewrap->limiter, &cgroup_fds))
        return error_errno(err, "cannot open the sandbox's cgroup");
    struct confinement confinement = {.cgroup_fds = cgroup_fds};
    if (limiter_memory_cgroup(bubblewrap->limiter) == NULL)
        confinement.data_limit_bytes = bubblewrap->limits.memory_mb * 1024LL * 1024;
    if (bubblewrap->is_sandbox)
        confinement.seccomp_program = buffer_span(&bubblewrap->host->seccomp_program);
    if (!confinement_send(socket_fd, &confinement))
        return error_errno(err, "cannot send the sandbox its limits");
    return true;
}

bool bubblewrap_release(struct bubblewrap *bubblewrap)
{
    if (is_killed(bubblewrap))
        return false;
    struct error err;
    if (!bubblewrap_send_confinement(bubblewrap, bubblewrap->handshake_fd, &err)) {
        bubblewrap_fail(bubblewrap, &err);
        return false;
    }
    closep(&bubblewrap->handshake_fd);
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
    sandbox_memory_free(bubblewrap->memory);
    limiter_free(bubblewrap->limiter);
    tail_free(bubblewrap->output);
    if (bubblewrap->handshake_event != NULL)
        event_free(bubblewrap->handshake_event);
    closep(&bubblewrap->handshake_fd);
    closep(&bubblewrap->init_pidfd);
    free(bubblewrap);
}

/* The handshake with the init process. */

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

/* Gets hold of the init process, and sets those of its limits that it cannot set by itself. */
static bool prepare_init(struct bubblewrap *bubblewrap, int *user_namespace_fd, struct error *err)
{
    bubblewrap->init_pidfd = (int)syscall(SYS_pidfd_open, bubblewrap->init_pid, 0);
    if (bubblewrap->init_pidfd < 0)
        return error_errno(err, "cannot hold the sandbox's first process");
    oom_score_set(bubblewrap->init_pid, OOM_SCORE_SANDBOX);

    AUTO(freep) char *path = text_format("/proc/%d/ns/user", bubblewrap->init_pid);
    *user_namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*user_namespace_fd < 0)
        return error_errno(err, "cannot open the sandbox's user namespace");
    if (!bubblewrap->is_sandbox)
        return true;
    return inotify_share_apply(bubblewrap->host->inotify_share, *user_namespace_fd, err);
}

static void on_init_reported(evutil_socket_t fd, short what, void *arg)
{
    struct bubblewrap *bubblewrap = arg;
    bubblewrap->init_pid = receive_sender_pid(fd);
    if (bubblewrap->init_pid == 0 || is_killed(bubblewrap))
        return; /* on_bwrap_exited follows */

    AUTO(closep) int user_namespace_fd = -1;
    struct error err;
    if (!prepare_init(bubblewrap, &user_namespace_fd, &err)) {
        bubblewrap_fail(bubblewrap, &err);
        return;
    }
    const struct bubblewrap_init init = {
        .pid = bubblewrap->init_pid,
        .pidfd = bubblewrap->init_pidfd,
        .user_namespace_fd = user_namespace_fd,
    };
    bubblewrap->observer->started(bubblewrap->arg, init);
}

/* Makes the handshake socket pair. Returns the init process's end, or -1 with errno set. */
static int open_handshake(struct bubblewrap *bubblewrap)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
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
 * A shared fork server has no pid namespace, because a process can enter only those below its own.
 * It may have user namespaces below its own, because the sandboxes' are made there.
 */
static void add_namespace_options(struct list *argv, bool is_sandbox)
{
    LIST_ADD(argv, "--unshare-user", "--unshare-ipc", "--unshare-net", "--unshare-uts",
             "--unshare-cgroup-try");
    LIST_ADD(argv, "--cap-drop", "ALL", "--new-session", "--die-with-parent");
    if (is_sandbox)
        LIST_ADD(argv, "--unshare-pid", "--as-pid-1", "--disable-userns");
}

static bool spawn_bwrap(struct bubblewrap *bubblewrap, struct bubblewrap_spec spec,
                        struct error *err)
{
    struct host *host = bubblewrap->host;

    /* The options go in a file because they include variables, which `ps` would show. */
    AUTO(closep) int options_fd = system_memory_file_of_list(spec.options);
    if (options_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int init_handshake_fd = open_handshake(bubblewrap);
    if (init_handshake_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int output_fd = -1;
    if (!tail_new(host->base, &bubblewrap->output, &output_fd, err))
        return false;

    bool has_two_fds = spec.command_fds[1] != 0;
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, host->bwrap_path, "--args", has_two_fds ? "5" : "4");
    add_namespace_options(&argv, bubblewrap->is_sandbox);
    if (bubblewrap->is_sandbox) {
        LIST_ADD(&argv, "--setenv", "E2B_SANDBOX_ID", spec.sandbox_id);
        bubblewrap->memory =
            sandbox_memory_new(host->memory_monitor, bubblewrap->limiter, spec.sandbox_id, &argv);
    }
    LIST_ADD(&argv, SANDBOX_CELLRUN_PATH "/cellrun-init");
    list_add_all(&argv, spec.command);
    struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = init_handshake_fd,
        .output_fd = output_fd,
        .error_fd = output_fd,
        .more_fds = {spec.command_fds[0], spec.command_fds[1]},
        .descriptor_limit = &host->descriptor_limit,
        .account = host->account,
        .user_namespace_fd = spec.user_namespace_fd,
    };
    plan.more_fds[has_two_fds ? 2 : 1] = options_fd;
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
        .is_sandbox = spec.sandbox_id != NULL,
        .limits = spec.limits,
        .limiter = limiter_new(host->cgroup_root, OOM_SCORE_SANDBOX),
        .observer = observer,
        .arg = arg,
        .tree = process_tree_new(&host->process_trees, on_tree_changed, bubblewrap),
        .handshake_fd = -1,
        .init_pidfd = -1,
    };
    if (!limiter_make_cgroups(bubblewrap->limiter, spec.limits, err) ||
        !spawn_bwrap(bubblewrap, spec, err)) {
        bubblewrap_free(bubblewrap);
        return false;
    }
    *out = bubblewrap;
    return true;
}

/* While the sandbox runs. */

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
