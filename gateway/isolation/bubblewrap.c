#include "gateway/isolation/bubblewrap.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "gateway/network/network.h"
#include "gateway/templates/mounts.h"
#include "support/memory.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>

/*
 * The sandbox's first process. Its stdin is a socket, on which it reports that the namespaces are
 * ready, which also tells us its pid, and waits to be released. If we die first, it gives up.
 */
static const char doorman[] = "echo >&0 && read -r _ && umask 022 && /bin/cp -R " INSIDE_SEED
                              "/. / && exec \"$@\" </dev/null";

struct jail {
    struct premises *premises;
    const struct blueprint *blueprint;
    const struct jail_observer *observer;
    void *arg;
    struct sockaddr_un address;
    struct child_watch bubblewrap;
    struct tail *output; /* NULL once we have stopped listening */
    int door_fd;
    struct event *knock;
    pid_t init; /* 0 until the doorman has knocked */
    int init_fd;
    struct limiter *limiter;
    struct network *network;
    bool is_killed;
    bool has_failed;
    struct error failure;
};

/* Its end. */

/* When a pid namespace's first process dies, Linux kills the rest, and then bubblewrap exits. */
void jail_kill(struct jail *jail)
{
    jail->is_killed = true;
    if (jail->init_fd >= 0)
        syscall(SYS_pidfd_send_signal, jail->init_fd, SIGKILL, NULL, 0);
    else if (jail->bubblewrap.pid != 0)
        kill(jail->bubblewrap.pid, SIGKILL);
}

static void fail(struct jail *jail, const struct error *err)
{
    jail->has_failed = true;
    jail->failure = *err;
    jail_kill(jail);
}

static void on_ended(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct jail *jail = CONTAINER_OF(watch, struct jail, bubblewrap);
    tail_read_now(jail->output);
    struct span said = jail->output != NULL ? span_trim(tail_text(jail->output)) : span_of("");
    AUTO(freep) char *how = exit_status_describe(exit_status);
    struct error why;
    error_set(&why, jail->init == 0 ? ERROR_FORBIDDEN : ERROR_SYSTEM, "%.*s%sthe sandbox %s",
              (int)said.size, said.data, said.size > 0 ? "; " : "", how);

    /* What else failed may have done so only because the sandbox had gone. */
    jail->observer->ended(jail->arg, jail->has_failed && said.size == 0 ? &jail->failure : &why);
}

void jail_free(struct jail *jail)
{
    jail_kill(jail);
    reaper_unwatch(&jail->bubblewrap);
    network_free(jail->network);
    limiter_free(jail->limiter);
    tail_free(jail->output);
    if (jail->knock != NULL)
        event_free(jail->knock);
    closep(&jail->door_fd);
    closep(&jail->init_fd);
    unlink(jail->address.sun_path);
    free(jail);
}

/* From the knock to the release. */

static void release(void *arg, const struct error *err)
{
    struct jail *jail = arg;
    if (err != NULL) {
        fail(jail, err);
    } else if (!jail->is_killed) {
        system_write(jail->door_fd, span_of("\n"));
        closep(&jail->door_fd);
        jail->observer->released(jail->arg);
    }
}

static void on_limits_applied(void *arg, const struct error *err)
{
    struct jail *jail = arg;
    struct error why;
    if (err != NULL || jail->is_killed || jail->premises->slirp == NULL)
        release(jail, err);
    else if (!network_open(jail->premises, jail->blueprint, jail->init, release, jail,
                           &jail->network, &why))
        fail(jail, &why);
}

/* 0 if the other end has gone. */
static pid_t receive_sender(int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){&(char){0}, 1},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    struct ucred sender = {0};
    if (recvmsg(fd, &message, 0) == 1 && control.header.cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    return sender.pid;
}

static void on_knock(evutil_socket_t fd, short what, void *arg)
{
    struct jail *jail = arg;
    jail->init = receive_sender(fd);
    if (jail->init == 0)
        return; /* on_ended will say why */
    jail->init_fd = (int)syscall(SYS_pidfd_open, jail->init, 0);
    struct error err;
    if (jail->init_fd < 0) {
        error_fill(&err, ERROR_SYSTEM, errno, "cannot hold the sandbox's first process");
        fail(jail, &err);
        return;
    }
    jail->limiter = limiter_new(jail->premises->cgroup_root);
    limiter_apply(jail->limiter, jail->init, jail->blueprint->limits, on_limits_applied, jail);
}

/* Its start. */

/* The directory is named by its descriptor, since a socket's path has room for 107 bytes. */
static int open_listener(struct jail *jail, const char *id)
{
    jail->address.sun_family = AF_UNIX;
    snprintf(jail->address.sun_path, sizeof jail->address.sun_path, "/proc/self/fd/%d/%s",
             jail->premises->sockets_fd, id);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_open = fd >= 0 &&
                   bind(fd, (struct sockaddr *)&jail->address, sizeof jail->address) == 0 &&
                   listen(fd, SOMAXCONN) == 0;
    return is_open ? take_fd(&fd) : -1;
}

/* In a file, so that `ps` does not show the blueprint's variables. */
static int open_arguments(const struct blueprint *blueprint)
{
    AUTO(buffer_free) struct buffer text = {0};
    for (size_t i = 0; i < blueprint->layout.count; i++)
        buffer_add(&text, blueprint->layout.items[i], strlen(blueprint->layout.items[i]) + 1);
    return system_memory_file(buffer_span(&text));
}

static struct list make_command(const struct jail *jail, const char *id)
{
    struct list command = {0};
    LIST_ADD(&command, jail->premises->bubblewrap, "--args", "4", "--seccomp", "5", "--setenv",
             "E2B_SANDBOX_ID", id, "/bin/sh", "-c", doorman, "doorman");
    LIST_ADD(&command, INSIDE_CELLRUN "/cellrun", "serve", "--listen-fd=3", "--workspace",
             "--no-auth", "--spares=0", "--cwd=" INSIDE_HOME,
             "--python=" INSIDE_VENV "/bin/python");
    list_add(&command, text_format("--max-upload-mb=%d", jail->premises->max_upload_mb));
    for (size_t i = 0; i < jail->blueprint->preload.count; i++)
        list_add(&command, text_format("--preload=%s", jail->blueprint->preload.items[i]));
    return command;
}

static bool launch(struct jail *jail, const char *id, struct error *err)
{
    struct premises *premises = jail->premises;
    AUTO(closep) int listener_fd = open_listener(jail, id);
    AUTO(closep) int arguments_fd = open_arguments(jail->blueprint);
    AUTO(closep) int filter_fd = system_memory_file(buffer_span(&premises->filter));
    int door[2];
    if (listener_fd < 0 || arguments_fd < 0 || filter_fd < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, door) < 0)
        return error_errno(err, "cannot prepare a sandbox");
    jail->door_fd = door[0];
    AUTO(closep) int their_door_fd = door[1];
    setsockopt(jail->door_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    jail->knock = memory_check(event_new(premises->base, jail->door_fd, EV_READ, on_knock, jail));
    event_add(jail->knock, NULL);

    AUTO(closep) int output_fd = -1;
    if (!tail_new(premises->base, &jail->output, &output_fd, err))
        return false;
    AUTO(list_free) struct list command = make_command(jail, id);
    const struct spawn_plan plan = {
        .argv = command.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = their_door_fd,
        .output_fd = output_fd,
        .error_fd = output_fd,
        .more_fds = {listener_fd, arguments_fd, filter_fd},
        .descriptor_limit = &premises->descriptor_limit,
        .account = premises->account,
        .mark = process_trees_new_mark(&premises->process_trees),
    };
    pid_t pid;
    return spawn(&plan, &pid, err) && reaper_watch(premises->reaper, &jail->bubblewrap, pid, err);
}

bool jail_start(struct premises *premises, const struct blueprint *blueprint, const char *id,
                const struct jail_observer *observer, void *arg, struct jail **out,
                struct error *err)
{
    struct jail *jail = NEW(struct jail);
    *jail = (struct jail){
        .premises = premises,
        .blueprint = blueprint,
        .observer = observer,
        .arg = arg,
        .bubblewrap.ended = on_ended,
        .door_fd = -1,
        .init_fd = -1,
    };
    if (!launch(jail, id, err)) {
        jail_free(jail);
        return false;
    }
    *out = jail;
    return true;
}

/* While it runs. */

const char *jail_socket_path(const struct jail *jail)
{
    return jail->address.sun_path;
}

void jail_stop_listening(struct jail *jail)
{
    tail_free(jail->output);
    jail->output = NULL;
}

static void on_cut_off(void *arg, const struct error *err)
{
    const struct jail *jail = arg;
    if (!jail->is_killed)
        jail->observer->cut_off(jail->arg);
}

bool jail_cut_network(struct jail *jail)
{
    return jail->network != NULL && network_cut(jail->network, on_cut_off);
}

struct jail_usage jail_measure(const struct jail *jail)
{
    AUTO(freep) char *root = text_format("/proc/%d/root", jail->init);
    struct statvfs disk = {0};
    statvfs(root, &disk);
    return (struct jail_usage){
        .processes = processes_namespace_usage(jail->init),
        .disk_bytes = (long long)((disk.f_blocks - disk.f_bfree) * disk.f_frsize),
    };
}
