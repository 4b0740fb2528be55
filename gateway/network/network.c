#include "gateway/network/network.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "gateway/network/routes.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

struct network {
    struct premises *premises;
    const struct blueprint *blueprint;
    network_done *done; /* NULL while nobody waits */
    void *arg;
    int net_fd;
    int user_fd; /* the namespace that owns it, which is not the one that the sandbox ends up in */
    int line_fd; /* slirp4netns says here that it is ready, and ends when we close it */
    struct event *ready;
    struct tail *complaints;
    struct child_watch slirp;
    struct child_watch router;
    bool is_cut;
};

static void tell(struct network *network, const struct error *err)
{
    network_done *done = network->done;
    network->done = NULL;
    closep(&network->net_fd);
    closep(&network->user_fd);
    if (done != NULL)
        done(network->arg, err);
    else if (err != NULL)
        log_line("%s", err->text);
}

static void on_routed(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct error err;
    errno = exit_status.signal != 0 ? EINTR : exit_status.status;
    bool is_routed = errno == 0 || error_errno(&err, "cannot set the sandbox's routes");
    tell(CONTAINER_OF(watch, struct network, router), is_routed ? NULL : &err);
}

/* Only a process without threads can enter a user namespace. */
static bool start_router(struct network *network, struct error *err)
{
    AUTO(routing_free) struct routing routing = {0};
    if (!routing_plan(network->blueprint, &routing, err))
        return false;
    BLOCK_SIGNALS();
    pid_t pid = fork();
    if (pid == 0) {
        bool is_routed = setns(network->user_fd, CLONE_NEWUSER) == 0 &&
                         setns(network->net_fd, CLONE_NEWNET) == 0 && routing_apply(&routing);
        _exit(is_routed ? 0 : errno);
    }
    return (pid > 0 || error_errno(err, "cannot set the sandbox's routes")) &&
           reaper_watch(network->premises->reaper, &network->router, pid, err);
}

/* If nothing comes, it has died, and on_slirp_ended will say why. */
static void on_ready(evutil_socket_t fd, short what, void *arg)
{
    struct error err;
    if (read(fd, &(char){0}, 1) == 1 && !start_router(arg, &err))
        tell(arg, &err);
}

static void on_slirp_ended(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct network *network = CONTAINER_OF(watch, struct network, slirp);
    AUTO(freep) char *how = exit_status_describe(exit_status);
    tail_read_now(network->complaints);
    struct span said = span_trim(tail_text(network->complaints));
    struct error err;
    error_set(&err, ERROR_SYSTEM, "slirp4netns %s: %.*s", how, (int)said.size, said.data);
    tell(network, network->is_cut ? NULL : &err);
}

bool network_open(struct premises *premises, const struct blueprint *blueprint, pid_t pid,
                  network_done *opened, void *arg, struct network **out, struct error *err)
{
    AUTO(freep) char *path = text_format("/proc/%d/ns/net", pid);
    struct network *network = *out = NEW(struct network);
    *network = (struct network){
        .premises = premises,
        .blueprint = blueprint,
        .done = opened,
        .arg = arg,
        .net_fd = open(path, O_RDONLY | O_CLOEXEC),
        .user_fd = -1,
        .line_fd = -1,
        .slirp.ended = on_slirp_ended,
        .router.ended = on_routed,
    };
    int pair[2];
    if (network->net_fd < 0 || (network->user_fd = ioctl(network->net_fd, NS_GET_USERNS)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot reach the sandbox's network");
    network->line_fd = pair[0];
    AUTO(closep) int their_fd = pair[1];
    AUTO(closep) int output_fd = -1;
    if (!tail_new(premises->base, &network->complaints, &output_fd, err))
        return false;

    /* To confine itself it must be root. The host's root may be needed for /dev/net/tun. */
    AUTO(closep) int chatter_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct spawn_plan plan = {
        .argv = (char *[]){premises->slirp, "--configure", "--mtu=65520", "--disable-host-loopback",
                           "--enable-sandbox", "--enable-seccomp", "--ready-fd=3", "--exit-fd=4",
                           "--netns-type=path", "/proc/self/fd/5", "tap0", NULL},
        .cwd = "/",
        .variables = &(struct list){0},
        .output_fd = chatter_fd,
        .error_fd = output_fd,
        .more_fds = {their_fd, their_fd, network->net_fd},
        .user_namespace_fd = geteuid() != 0 ? network->user_fd : 0,
        .mark = process_trees_new_mark(&premises->process_trees),
    };
    network->ready = memory_check(event_new(premises->base, pair[0], EV_READ, on_ready, network));
    event_add(network->ready, NULL);
    pid_t slirp;
    return spawn(&plan, &slirp, err) && reaper_watch(premises->reaper, &network->slirp, slirp, err);
}

bool network_cut(struct network *network, network_done *cut)
{
    network->is_cut = true;
    network->done = cut;
    return network->slirp.pid != 0 && kill(network->slirp.pid, SIGKILL) == 0;
}

void network_free(struct network *network)
{
    if (network == NULL)
        return;
    network_cut(network, NULL);
    reaper_unwatch(&network->slirp);
    reaper_unwatch(&network->router);
    if (network->ready != NULL)
        event_free(network->ready);
    tail_free(network->complaints);
    closep(&network->net_fd);
    closep(&network->user_fd);
    closep(&network->line_fd);
    free(network);
}
