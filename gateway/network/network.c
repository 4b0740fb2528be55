#include "gateway/network/network.h"

#include "common/process/spawn.h"
#include "common/process/tail.h"
#include "gateway/network/namespace.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum network_state {
    NETWORK_STARTING, /* slirp4netns has not made the interface yet */
    NETWORK_OPEN,
    NETWORK_CLOSED, /* failed or lost; no callback follows */
};

struct network {
    enum network_state state; /* changed only by set_state */
    struct network_spec spec;
    const struct network_observer *observer;
    void *arg;

    int namespace_fd; /* is closed when the set-up has finished */

    struct child_watch slirp;
    int slirp_control_fd; /* slirp4netns writes here when ready, and exits when we close it */
    struct event *slirp_ready_event;
    struct tail *slirp_stderr;
};

char *network_find_slirp4netns(const char **why_not)
{
    AUTO(closep) int tun_fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tun_fd < 0) {
        *why_not = "/dev/net/tun cannot be opened. A container needs `--device /dev/net/tun`, and "
                   "a host needs the module tun and the mode 666 on that file";
        return NULL;
    }
    char *path = system_find_program("slirp4netns");
    if (path != NULL)
        return path;

    /* The self-contained wheel brings one. */
    AUTO(freep) char *bundled = system_beside_executable("tools/slirp4netns");
    if (access(bundled, X_OK) == 0)
        return text_copy(bundled);
    *why_not = "slirp4netns is not installed";
    return NULL;
}

/* Enters a state, and lets go of what only the set-up needs once that is over. */
static void set_state(struct network *network, enum network_state state)
{
    network->state = state;
    if (state != NETWORK_STARTING)
        closep(&network->namespace_fd);
}

/* Ends the set-up, and calls `opened`, which may free the network. */
static void report_result(struct network *network, const struct error *err)
{
    set_state(network, err == NULL ? NETWORK_OPEN : NETWORK_CLOSED);
    network->observer->opened(network->arg, err);
}

/* Adding the routes. */

static bool apply_routes(void *routes, struct error *err)
{
    if (!routes_apply(routes))
        return error_errno(err, "cannot set the sandbox's routes");
    return true;
}

static bool add_routes(const struct network *network, struct error *err)
{
    AUTO(routes_free) struct routes routes = {0};
    return routes_build(network->spec.allowed_ranges, network->spec.allowed_range_count, &routes,
                        err) &&
           namespace_run(network->namespace_fd, apply_routes, &routes, err);
}

/* Running slirp4netns. */

static void on_slirp_ready(evutil_socket_t fd, short what, void *arg)
{
    struct network *network = arg;
    char byte;
    if (network->state != NETWORK_STARTING || read(fd, &byte, 1) != 1)
        return; /* slirp4netns has died, and on_slirp_exited reports why */
    struct error err;
    if (add_routes(network, &err))
        report_result(network, NULL);
    else if (!network_is_lost(network)) /* or else on_slirp_exited reports the real cause */
        report_result(network, &err);
}

static void on_slirp_exited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct network *network = CONTAINER_OF(watch, struct network, slirp);
    enum network_state previous = network->state;
    set_state(network, NETWORK_CLOSED);
    if (previous == NETWORK_CLOSED)
        return;
    AUTO(freep) char *how = exit_status_describe(exit_status);
    tail_read_now(network->slirp_stderr);
    struct span output = span_trim(tail_text(network->slirp_stderr));
    struct error err;
    error_set(&err, ERROR_SYSTEM, "slirp4netns %s%s%.*s", how, output.size > 0 ? ": " : "",
              (int)output.size, output.data);
    if (previous == NETWORK_STARTING)
        network->observer->opened(network->arg, &err);
    else
        network->observer->lost(network->arg, &err);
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
    AUTO(closep) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0)
        return error_errno(err, "cannot open /dev/null");
    AUTO(closep) int owner_fd = ioctl(network->namespace_fd, NS_GET_USERNS);
    if (owner_fd < 0)
        return error_errno(err, "cannot reach the sandbox's network");
    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = null_fd,
        .output_fd = null_fd,
        .error_fd = stderr_fd,
        .more_fds = {child_control_fd, child_control_fd, network->namespace_fd}, /* 3, 4, 5 */
        .etc_directory = resolver_directory(spec->resolver),

        /*
         * slirp4netns must be root to confine itself (--enable-sandbox). An unprivileged gateway
         * makes it root of the sandbox's user namespace. Under a gateway that is root it stays the
         * host's root, which may be the only user that can open /dev/net/tun.
         */
        .user_namespace_fd = geteuid() != 0 ? owner_fd : 0,
    };
    pid_t pid;
    if (!spawn(&plan, &pid, err))
        return false;
    return reaper_watch(spec->reaper, &network->slirp, pid, err);
}

bool network_open(struct network_spec spec, const struct network_observer *observer, void *arg,
                  struct network **out, struct error *err)
{
    struct network *network = NEW(struct network);
    *network = (struct network){
        .spec = spec,
        .observer = observer,
        .arg = arg,
        .namespace_fd = -1,
        .slirp.ended = on_slirp_exited,
        .slirp_control_fd = -1,
    };
    *out = network;
    if (!resolver_update(spec.resolver, err) ||
        !namespace_open(spec.pid, &network->namespace_fd, err))
        return false;
    return start_slirp(network, err);
}

bool network_is_lost(const struct network *network)
{
    if (network->slirp.pid == 0)
        return true;

    /*
     * Linux takes tens of milliseconds to remove the interface, and only then reports the exit.
     * Until then, a killed process has its signal pending, and an exiting one has no memory left.
     */
    AUTO(freep) char *path = text_format("/proc/%d/status", network->slirp.pid);
    AUTO(buffer_free) struct buffer status = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &status))
        return false;
    const char *pending = strstr(buffer_text(&status), "ShdPnd:");
    if (pending != NULL && strtoull(pending + strlen("ShdPnd:"), NULL, 16) != 0)
        return true;
    return strstr(buffer_text(&status), "VmSize:") == NULL;
}

void network_free(struct network *network)
{
    if (network == NULL)
        return;
    processes_signal_one(network->slirp.pid, SIGKILL);
    set_state(network, NETWORK_CLOSED);
    reaper_unwatch(&network->slirp);
    if (network->slirp_ready_event != NULL)
        event_free(network->slirp_ready_event);
    tail_free(network->slirp_stderr);
    closep(&network->slirp_control_fd);
    free(network);
}
