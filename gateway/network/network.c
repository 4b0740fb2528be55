#include "gateway/network/network.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/scoped.h"
#include "support/system.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

struct network {
    struct network_spec spec;
    network_callback *callback; /* NULL while no open or disconnect is in progress */
    void *arg;

    /*
     * The network namespace, and the user namespace that owns it. The sandbox's processes end up in
     * a different user namespace. Both descriptors are closed when the set-up has finished.
     */
    int net_namespace_fd;
    int user_namespace_fd;

    struct child_watch slirp;
    int slirp_control_fd; /* slirp4netns writes here when ready, and exits when we close it */
    struct event *slirp_ready_event;
    struct tail *slirp_stderr;
    struct child_watch route_helper;
    bool is_disconnected; /* we killed slirp4netns, so its exit is no error */
};

char *network_find_slirp4netns(const char **why_not)
{
    AUTO(closep) int tun_fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tun_fd < 0) {
        *why_not = "/dev/net/tun cannot be opened";
        return NULL;
    }
    char *path = system_find_program("slirp4netns");
    if (path == NULL)
        *why_not = "slirp4netns is not installed";
    return path;
}

/* Passes a result to the waiting callback, which may free the network, or else logs any error. */
static void report_result(struct network *network, const struct error *err)
{
    network_callback *callback = network->callback;
    network->callback = NULL;
    closep(&network->net_namespace_fd);
    closep(&network->user_namespace_fd);
    if (callback != NULL)
        callback(network->arg, err);
    else if (err != NULL)
        log_line("%s", err->text);
}

/* Adding the routes. */

static void on_route_helper_exited(struct child_watch *watch, pid_t pid,
                                   struct exit_status exit_status)
{
    struct network *network = CONTAINER_OF(watch, struct network, route_helper);
    int errnum = exit_status.signal != 0 ? EINTR : exit_status.status;
    if (errnum == 0) {
        report_result(network, NULL);
        return;
    }
    struct error err;
    error_fill(&err, ERROR_SYSTEM, errnum, "cannot set the sandbox's routes");
    report_result(network, &err);
}

/* Enters the sandbox's namespaces and adds the routes. Returns 0, or the errno of a failure. */
static int run_route_helper(const struct network *network, const struct routes *routes)
{
    if (setns(network->user_namespace_fd, CLONE_NEWUSER) < 0)
        return errno;
    if (setns(network->net_namespace_fd, CLONE_NEWNET) < 0)
        return errno;
    if (!routes_apply(routes))
        return errno;
    return 0;
}

/* Forks a child to add the routes, since a process with threads cannot enter a user namespace. */
static bool start_route_helper(struct network *network, struct error *err)
{
    AUTO(routes_free) struct routes routes = {0};
    if (!routes_build(network->spec.allowed_ranges, network->spec.allowed_range_count, &routes,
                      err))
        return false;
    BLOCK_SIGNALS();
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot set the sandbox's routes");
    if (pid == 0)
        _exit(run_route_helper(network, &routes));
    return reaper_watch(network->spec.reaper, &network->route_helper, pid, err);
}

/* Running slirp4netns. */

static void on_slirp_ready(evutil_socket_t fd, short what, void *arg)
{
    struct network *network = arg;
    char byte;
    if (read(fd, &byte, 1) != 1)
        return; /* slirp4netns has died, and on_slirp_exited will report why */
    struct error err;
    if (!start_route_helper(network, &err))
        report_result(network, &err);
}

static void on_slirp_exited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct network *network = CONTAINER_OF(watch, struct network, slirp);
    if (network->is_disconnected) {
        report_result(network, NULL);
        return;
    }
    AUTO(freep) char *how = exit_status_describe(exit_status);
    tail_read_now(network->slirp_stderr);
    struct span output = span_trim(tail_text(network->slirp_stderr));
    struct error err;
    error_set(&err, ERROR_SYSTEM, "slirp4netns %s: %.*s", how, (int)output.size, output.data);
    report_result(network, &err);
}

static bool start_slirp(struct network *network, struct error *err)
{
    const struct network_spec *spec = &network->spec;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot reach the sandbox's network");
    network->slirp_control_fd = pair[0];
    AUTO(closep) int child_control_fd = pair[1];
    AUTO(closep) int stderr_fd = -1;
    if (!tail_new(spec->base, &network->slirp_stderr, &stderr_fd, err))
        return false;
    network->slirp_ready_event =
        memory_check(event_new(spec->base, pair[0], EV_READ, on_slirp_ready, network));
    event_add(network->slirp_ready_event, NULL);

    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, spec->slirp4netns_path, "--configure", "--mtu=65520", "--disable-host-loopback",
             "--enable-sandbox", "--enable-seccomp", "--ready-fd=3", "--exit-fd=4",
             "--netns-type=path", "/proc/self/fd/5", "tap0");
    AUTO(closep) int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .output_fd = null_fd,
        .error_fd = stderr_fd,
        .more_fds = {child_control_fd, child_control_fd, network->net_namespace_fd}, /* 3, 4, 5 */

        /*
         * slirp4netns must be root to confine itself (--enable-sandbox). An unprivileged gateway
         * makes it root of the sandbox's user namespace. Under a gateway that is root it stays the
         * host's root, which may be the only user that can open /dev/net/tun.
         */
        .user_namespace_fd = geteuid() != 0 ? network->user_namespace_fd : 0,
    };
    pid_t pid;
    if (!spawn(&plan, &pid, err))
        return false;
    return reaper_watch(spec->reaper, &network->slirp, pid, err);
}

static bool open_namespaces(struct network *network, struct error *err)
{
    AUTO(freep) char *path = text_format("/proc/%d/ns/net", network->spec.pid);
    network->net_namespace_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (network->net_namespace_fd >= 0)
        network->user_namespace_fd = ioctl(network->net_namespace_fd, NS_GET_USERNS);
    if (network->user_namespace_fd < 0)
        return error_errno(err, "cannot reach the sandbox's network");
    return true;
}

bool network_open(struct network_spec spec, network_callback *opened, void *arg,
                  struct network **out, struct error *err)
{
    struct network *network = NEW(struct network);
    *network = (struct network){
        .spec = spec,
        .callback = opened,
        .arg = arg,
        .net_namespace_fd = -1,
        .user_namespace_fd = -1,
        .slirp.ended = on_slirp_exited,
        .slirp_control_fd = -1,
        .route_helper.ended = on_route_helper_exited,
    };
    *out = network;
    if (!open_namespaces(network, err))
        return false;
    return start_slirp(network, err);
}

bool network_disconnect(struct network *network, network_callback *disconnected)
{
    network->is_disconnected = true;
    network->callback = disconnected;
    return processes_signal_one(network->slirp.pid, SIGKILL);
}

void network_free(struct network *network)
{
    if (network == NULL)
        return;
    network_disconnect(network, NULL);
    reaper_unwatch(&network->slirp);
    reaper_unwatch(&network->route_helper);
    if (network->slirp_ready_event != NULL)
        event_free(network->slirp_ready_event);
    tail_free(network->slirp_stderr);
    closep(&network->net_namespace_fd);
    closep(&network->user_namespace_fd);
    closep(&network->slirp_control_fd);
    free(network);
}
