#include "gateway/container/oci_init.h"

#include "common/process/cgroup_root.h"
#include "common/process/spawn.h"
#include "gateway/container/mount_attributes.h"
#include "gateway/storage/id_map.h"
#include "support/confinement.h"
#include "support/log.h"
#include "support/processes.h"
#include "support/system.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static bool raise_loopback(void)
{
    AUTO(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK};
    return ioctl(fd, SIOCSIFFLAGS, &request) == 0;
}

static bool enter_namespaces(int user_namespace_fd, struct error *err)
{
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "cannot mount /proc");

    /* If it could, runc would move the sandbox to a cgroup of its own, outside our limits. */
    if (!mount_make_read_only(DEFAULT_CGROUP_ROOT) && errno != ENOENT && errno != EINVAL)
        return error_errno(err, "cannot make " DEFAULT_CGROUP_ROOT " read-only");
    if (!id_map_become_root(user_namespace_fd, err))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (unshare(CLONE_NEWNET) < 0 || !raise_loopback())
        return error_errno(err, "cannot make a network namespace");
    return true;
}

/* Detached, runc takes no memory. A step of a build needs the pipes that runc makes otherwise. */
static bool detaches(const struct plan *plan)
{
    bool has_listener = plan->fd_count > STDERR_FILENO + 1;
    return has_listener && !plan->image.is_gvisor;
}

static struct list make_runtime_command(const struct plan *plan)
{
    struct list argv = {0};
    LIST_ADD(&argv, "./runtime", "--root=state");

    /*
     * gVisor's "host" network is the sandbox's network namespace, so our routes hold there too.
     * With only "create" for Unix sockets, some versions cannot connect to the sandbox's own.
     */
    if (plan->image.is_gvisor)
        LIST_ADD(&argv, "--ignore-cgroups", "--network=host", "--host-uds=all", "--overlay2=none",
                 "run");
    else
        LIST_ADD(&argv, "--rootless=true", "run", "--no-new-keyring");
    if (detaches(plan))
        LIST_ADD(&argv, "--detach", "--preserve-fds=1");
    LIST_ADD(&argv, "sandbox");
    return argv;
}

static bool start_runtime(const struct plan *plan, pid_t *pid, struct error *err)
{
    AUTO(freep) char *guest_plan = json_dumps(plan->image.guest, JSON_COMPACT);
    AUTO(closep) int guest_plan_fd = system_memory_file(span_of(guest_plan));
    if (guest_plan_fd < 0)
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(list_free) struct list argv = make_runtime_command(plan);
    const struct spawn_plan launch = {
        .argv = argv.items,
        .cwd = plan->mount_point,
        .variables = &(struct list){0},
        .input_fd = guest_plan_fd,
        .output_fd = STDOUT_FILENO,
        .error_fd = STDERR_FILENO,
        .more_fds = {detaches(plan) ? STDERR_FILENO + 1 : 0},
    };
    environ = (char *[]){NULL}; /* the runtime would act on some variables of systemd */
    return spawn(&launch, pid, err);
}

/* Returns the status of the runtime, or of the sandbox that it has left to us. */
static int wait_for_sandbox(const struct plan *plan, pid_t runtime)
{
    int status = EXIT_FAILURE;
    for (siginfo_t info; waitid(P_ALL, 0, &info, WEXITED) == 0;) {
        status = exit_status_as_shell(exit_status_from_siginfo(&info));
        if (info.si_pid == runtime && (status != 0 || !detaches(plan)))
            break;
    }
    return status;
}

static bool run(const struct plan *plan, int user_namespace_fd, int *status, struct error *err)
{
    if (!enter_namespaces(user_namespace_fd, err))
        return false;
    if (!system_write(STDIN_FILENO, span_of("\n")))
        return error_errno(err, "cannot reach the gateway");
    pid_t runtime;
    if (!confinement_apply_limits(STDIN_FILENO, err) || !start_runtime(plan, &runtime, err))
        return false;
    closefrom(STDIN_FILENO);
    *status = wait_for_sandbox(plan, runtime);
    return true;
}

/* After unshare and fork, the parent's later children would be in the pid namespace too. */
bool oci_init_start(const struct plan *plan, int user_namespace_fd, pid_t *pid, struct error *err)
{
    *pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, NULL, NULL, NULL, NULL);
    if (*pid < 0)
        return error_errno(err, "cannot make a pid namespace");
    if (*pid > 0)
        return true;
    int status = EXIT_FAILURE;
    if (!run(plan, user_namespace_fd, &status, err))
        log_line("%s", err->text);
    _exit(status);
}
