#include "gateway/isolation/container.h"

#include "common/process/tail.h"
#include "gateway/isolation/leader.h"
#include "gateway/isolation/paths.h"
#include "gateway/isolation/plan.h"
#include "gateway/isolation/sandbox_memory.h"
#include "support/confinement.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

enum container_state {
    CONTAINER_STARTING, /* the init process has not been released */
    CONTAINER_RUNNING,
    CONTAINER_KILLED,
    CONTAINER_FAILED, /* killed because its set-up failed; `failure` says how */
};

struct container {
    enum container_state state; /* changed only by set_state */
    struct error failure;
    struct host *host;
    struct limits limits;
    const struct container_observer *observer;
    void *arg;
    bool is_sandbox;           /* false for a shared fork server */
    struct process_tree *tree; /* all of its processes; NULL once the leader has exited */
    pid_t leader_pid;          /* bwrap, or cellrun-container */
    int exit_status;
    json_t *plan;        /* may be NULL */
    struct tail *output; /* NULL after container_close_output */
    int handshake_fd;
    struct event *handshake_event;
    pid_t init_pid; /* 0 until the init process has reported */
    int init_pidfd;
    struct limiter *limiter;
    struct sandbox_memory *memory; /* NULL without a memory cgroup */
};

/* State changes. */

static bool is_killed(const struct container *container)
{
    return container->state == CONTAINER_KILLED || container->state == CONTAINER_FAILED;
}

/*
 * When the init process of a pid namespace dies, Linux kills the rest, and then the leader exits.
 * That is quicker than searching for the tree's processes, but only a sandbox has such a namespace.
 */
static void send_sigkill(const struct container *container)
{
    if (container->is_sandbox && container->init_pidfd >= 0)
        syscall(SYS_pidfd_send_signal, container->init_pidfd, SIGKILL, NULL, 0);
    else if (container->tree != NULL)
        process_tree_signal(container->tree, SIGKILL);
}

/* Enters a state, and makes the processes follow. A failed sandbox stays failed. */
static void set_state(struct container *container, enum container_state state)
{
    if (container->state != CONTAINER_FAILED)
        container->state = state;
    if (is_killed(container))
        send_sigkill(container);
}

bool container_send_confinement(const struct container *container, int socket_fd, struct error *err)
{
    AUTO(packet_fds_close) struct packet_fds cgroup_fds = {0};
    if (!limiter_open_cgroups(container->limiter, &cgroup_fds))
        return error_errno(err, "cannot open the sandbox's cgroup");
    struct confinement confinement = {.cgroup_fds = cgroup_fds};
    if (limiter_memory_cgroup(container->limiter) == NULL)
        confinement.data_limit_bytes = container->limits.memory_mb * 1024LL * 1024;
    if (container->is_sandbox)
        confinement.seccomp_program = buffer_span(&container->host->seccomp_program);
    if (!confinement_send(socket_fd, &confinement))
        return error_errno(err, "cannot send the sandbox its limits");
    return true;
}

bool container_release(struct container *container)
{
    if (is_killed(container))
        return false;
    struct error err;
    if (!container_send_confinement(container, container->handshake_fd, &err)) {
        container_fail(container, &err);
        return false;
    }
    closep(&container->handshake_fd);
    set_state(container, CONTAINER_RUNNING);
    return true;
}

void container_kill(struct container *container)
{
    set_state(container, CONTAINER_KILLED);
}

void container_fail(struct container *container, const struct error *err)
{
    container->failure = *err;
    set_state(container, CONTAINER_FAILED);
}

/* Ending. */

static void on_leader_exited(struct container *container, struct exit_status exit_status)
{
    struct span output = span_of("");
    if (container->output != NULL) {
        tail_read_now(container->output);
        output = span_trim(tail_text(container->output));
    }

    struct error why;
    if (exit_status.signal == PLAN_DISK_FULL_SIGNAL && container->plan != NULL) {
        error_set(&why, ERROR_NO_SPACE,
                  "the sandbox's files passed the limit of %lld MiB (disk_mb)",
                  json_integer_value(json_object_get(container->plan, "disk_mb")));
        container->observer->ended(container->arg, &why);
        return;
    }

    /*
     * Output comes first, since a step of the set-up may have failed only because the leader had.
     */
    if (container->state == CONTAINER_FAILED && output.size == 0) {
        container->observer->ended(container->arg, &container->failure);
        return;
    }
    AUTO(freep) char *how = exit_status_describe(exit_status);
    enum error_kind kind = container->init_pid == 0 ? ERROR_FORBIDDEN : ERROR_SYSTEM;
    error_set(&why, kind, "%.*s%sthe sandbox %s", (int)output.size, output.data,
              output.size > 0 ? "; " : "", how);
    container->observer->ended(container->arg, &why);
}

static void on_tree_changed(void *arg)
{
    struct container *container = arg;
    struct exit_status exit_status;
    if (!process_tree_has_exited(container->tree, &exit_status))
        return;
    send_sigkill(container); /* if the leader was killed, its init process may be left */
    process_tree_free(container->tree);
    container->tree = NULL;
    if (exit_status.signal == 0 && !is_killed(container))
        container->exit_status = exit_status.status;
    on_leader_exited(container, exit_status);
}

void container_free(struct container *container)
{
    container_kill(container);
    process_tree_free(container->tree);
    sandbox_memory_free(container->memory);
    limiter_free(container->limiter);
    tail_free(container->output);
    if (container->handshake_event != NULL)
        event_free(container->handshake_event);
    closep(&container->handshake_fd);
    closep(&container->init_pidfd);
    json_decref(container->plan);
    free(container);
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
static bool prepare_init(struct container *container, int *user_namespace_fd, struct error *err)
{
    container->init_pidfd = (int)syscall(SYS_pidfd_open, container->init_pid, 0);
    if (container->init_pidfd < 0)
        return error_errno(err, "cannot hold the sandbox's first process");
    oom_score_set(container->init_pid, OOM_SCORE_SANDBOX);

    AUTO(freep) char *path = text_format("/proc/%d/ns/user", container->init_pid);
    *user_namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*user_namespace_fd < 0)
        return error_errno(err, "cannot open the sandbox's user namespace");
    if (!container->is_sandbox)
        return true;
    return inotify_share_apply(container->host->inotify_share, *user_namespace_fd, err);
}

static void on_init_reported(evutil_socket_t fd, short what, void *arg)
{
    struct container *container = arg;
    container->init_pid = receive_sender_pid(fd);
    if (container->init_pid == 0 || is_killed(container))
        return; /* on_leader_exited follows */

    AUTO(closep) int user_namespace_fd = -1;
    struct error err;
    if (!prepare_init(container, &user_namespace_fd, &err)) {
        container_fail(container, &err);
        return;
    }
    const struct container_init init = {
        .pid = container->init_pid,
        .pidfd = container->init_pidfd,
        .user_namespace_fd = user_namespace_fd,
    };
    container->observer->started(container->arg, init);
}

/* Makes the handshake socket pair. Returns the init process's end, or -1 with errno set. */
static int open_handshake(struct container *container)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    container->handshake_fd = pair[0];
    setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    container->handshake_event = memory_check(
        event_new(container->host->base, pair[0], EV_READ, on_init_reported, container));
    event_add(container->handshake_event, NULL);
    return pair[1];
}

/* Starting. */

static bool spawn_leader(struct container *container, struct container_spec spec, struct error *err)
{
    AUTO(closep) int init_handshake_fd = open_handshake(container);
    if (init_handshake_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int output_fd = -1;
    if (!tail_new(container->host->base, &container->output, &output_fd, err))
        return false;
    const struct leader leader = {
        .spec = spec,
        .host = container->host,
        .tree = container->tree,
        .memory = container->memory,
        .handshake_fd = init_handshake_fd,
        .output_fd = output_fd,
    };
    return leader_spawn(&leader, &container->leader_pid, err);
}

static bool limit_and_spawn(struct container *container, struct container_spec spec,
                            struct error *err)
{
    if (!limiter_make_cgroups(container->limiter, spec.limits, err))
        return false;
    if (container->is_sandbox)
        container->memory = sandbox_memory_new(container->host->memory_monitor, container->limiter,
                                               spec.sandbox_id);
    return spawn_leader(container, spec, err);
}

bool container_start(struct host *host, struct container_spec spec,
                     const struct container_observer *observer, void *arg, struct container **out,
                     struct error *err)
{
    struct container *container = NEW(struct container);
    *container = (struct container){
        .state = CONTAINER_STARTING,
        .host = host,
        .is_sandbox = spec.sandbox_id != NULL,
        .limits = spec.limits,
        .limiter = limiter_new(host->cgroup_root, OOM_SCORE_SANDBOX),
        .observer = observer,
        .arg = arg,
        .tree = process_tree_new(&host->process_trees, on_tree_changed, container),
        .exit_status = -1,
        .plan = json_incref(spec.plan),
        .handshake_fd = -1,
        .init_pidfd = -1,
    };
    if (!limit_and_spawn(container, spec, err)) {
        container_free(container);
        return false;
    }
    *out = container;
    return true;
}

/* While the sandbox runs. */

void container_listen_to_output(struct container *container, tail_listener *listener, void *arg)
{
    tail_listen(container->output, listener, arg);
}

void container_close_output(struct container *container)
{
    tail_free(container->output);
    container->output = NULL;
}

static const char *plan_text(const struct container *container, const char *name)
{
    return json_string_value(json_object_get(container->plan, name));
}

static bool has_files_on_disk(const struct container *container)
{
    return plan_text(container, "directory") != NULL;
}

static long long measure_disk_bytes(const struct container *container)
{
    if (json_is_false(json_object_get(container->plan, "has_loop_device"))) {
        AUTO(freep)
        char *path = text_format("%s/" PLAN_USAGE_NAME, plan_text(container, "directory"));
        AUTO(buffer_free) struct buffer text = {0};
        system_read_file(path, SMALL_FILE_SIZE, &text);
        return strtoll(buffer_text(&text), NULL, 10);
    }
    /* cellrun-container stays in a directory of the sandbox's file system. */
    AUTO(freep)
    char *path = has_files_on_disk(container) ? text_format("/proc/%d/cwd", container->leader_pid)
                                              : text_format("/proc/%d/root", container->init_pid);
    struct statvfs disk = {0};
    statvfs(path, &disk);
    return (long long)(disk.f_blocks - disk.f_bfree) * (long long)disk.f_frsize;
}

struct container_usage container_measure(const struct container *container)
{
    return (struct container_usage){
        .processes = processes_namespace_usage(container->init_pid),
        .disk_bytes = measure_disk_bytes(container),
    };
}

pid_t container_init_pid(const struct container *container)
{
    return container->init_pid;
}

struct freezer container_make_freezer(struct container *container)
{
    struct freezer freezer = {.init_pid = container->init_pid};
    text_replace(&freezer.cgroup, limiter_make_freezer_cgroup(container->limiter));
    return freezer;
}

int container_open_files(const struct container *container)
{
    AUTO(freep) char *path = NULL;
    if (!has_files_on_disk(container))
        path = text_format("/proc/%d/root", container->init_pid);
    else if (json_is_true(json_object_get(container->plan, "has_loop_device")))
        path = text_format("/proc/%d/cwd/root", container->leader_pid);
    else
        path = system_absolute_path("root", plan_text(container, "directory"));
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int container_open_mount_namespace(const struct container *container)
{
    AUTO(freep) char *path = text_format("/proc/%d/ns/mnt", container->init_pid);
    return has_files_on_disk(container) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
}

/* The sandbox can write where the socket is, so a link in its place must not be followed. */
int container_open_socket(const struct container *container)
{
    AUTO(freep)
    char *path = text_format("/proc/%d/root%s/" PLAN_RUN_NAME, container->leader_pid,
                             plan_text(container, "mount_point"));
    AUTO(closep) int directory_fd = open(path, O_PATH | O_CLOEXEC);
    if (faccessat(directory_fd, IMAGE_LISTENING_NAME, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    AUTO(closep) int fd = openat(directory_fd, IMAGE_SOCKET_NAME, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? take_fd(&fd) : -1;
}

int container_exit_status(const struct container *container)
{
    return container->exit_status;
}
