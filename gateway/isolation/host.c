#include "gateway/isolation/host.h"

#include "common/process/spawn.h"
#include "gateway/isolation/seccomp.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *place)
{
    remove(path);
    return 0;
}

/*
 * In the janitor, which was forked before the stage was set up and so sees nothing
 * mounted there.
 */
static void tidy_up(void *arg)
{
    const struct premises *premises = arg;
    nftw(premises->directory, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    cgroup_root_remove_leftovers(premises->cgroup_root, premises->gateway);
}

/* Root's TMPDIR may be closed to the sandboxes' user. */
static bool make_directory(struct premises *premises, struct error *err)
{
    const char *parent = geteuid() == 0 ? "/tmp" : system_temporary_directory();
    AUTO(freep) char *pattern = text_format("%s/cellrun-gateway-XXXXXX", parent);
    if (mkdtemp(pattern) == NULL)
        return error_errno(err, "cannot make a directory in %s", parent);
    premises->directory = memory_check(realpath(pattern, NULL));
    process_trees_start_janitor(&premises->process_trees, tidy_up, premises);

    AUTO(freep) char *sockets = text_format("%s/sockets", premises->directory);
    return (chmod(premises->directory, 0711) == 0 && mkdir(sockets, 0700) == 0 &&
            (premises->sockets_fd = open(sockets, O_PATH | O_CLOEXEC)) >= 0) ||
           error_errno(err, "cannot make %s", sockets);
}

/* Mounts that only the gateway and its children see. In a container, even root may have none. */
static bool set_up_stage(const struct premises *premises)
{
    AUTO(freep) char *stage = text_format("%s/stage", premises->directory);
    return mkdir(stage, 0700) == 0 && unshare(CLONE_NEWNS) == 0 &&
           mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
           mount("stage", stage, "tmpfs", 0, "mode=711") == 0;
}

static void find_network(struct premises *premises)
{
    AUTO(closep) int tunnel_fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    premises->slirp = tunnel_fd >= 0 ? system_find_program("slirp4netns") : NULL;
    if (premises->slirp == NULL)
        premises->no_network =
            tunnel_fd < 0 ? "/dev/net/tun cannot be opened" : "slirp4netns is not installed";
}

bool premises_open(struct premises *premises, const char *cgroup_path, struct error *err)
{
    premises->reaper = reaper_new(premises->base);
    premises->workers = worker_pool_new(premises->base);
    premises->cgroup_root = cgroup_root_new(premises->base, premises->workers, cgroup_path);
    premises->process_trees = PROCESS_TREES_EMPTY;
    premises->descriptor_limit = spawn_raise_descriptor_limit();
    premises->sockets_fd = -1;
    premises->bubblewrap = system_find_program("bwrap");
    premises->gateway = getpid();
    if (premises->bubblewrap == NULL)
        return error_set(err, ERROR_UNAVAILABLE,
                         "sandboxes need bubblewrap; install it with `apt-get install bubblewrap`");
    if (!make_directory(premises, err) || !filter_compile(&premises->filter, err))
        return false;
    premises->has_stage = geteuid() == 0 && set_up_stage(premises);
    find_network(premises);
    return true;
}

void premises_close(struct premises *premises)
{
    cgroup_root_free(premises->cgroup_root);
    worker_pool_free(premises->workers);
    process_trees_close_and_wait(&premises->process_trees);
    reaper_free(premises->reaper);
    closep(&premises->sockets_fd);
    buffer_free(&premises->filter);
    free(premises->directory);
    free(premises->bubblewrap);
    free(premises->slirp);
}

/* Inside, it would only seem that a package or a file was missing. */
static void warn_if_closed(const struct account *account, const char *path, const char *reachable)
{
    if (!account_is_other(account))
        return;
    int wanted = system_can_enter(reachable) ? R_OK | X_OK : R_OK;
    struct error ignored;
    bool is_closed = account_switch_thread(account, &ignored) &&
                     faccessat(AT_FDCWD, reachable, wanted, AT_EACCESS) < 0;
    account_restore_thread();
    if (is_closed)
        log_line("warning: sandboxes are the user %s, who cannot read %s; open it with "
                 "`chmod -R a+rX`, or see --user",
                 account->name, path);
}

static bool put_on_stage(struct premises *premises, const char *path, char **place,
                         struct error *err)
{
    *place = text_format("%s/stage/%d", premises->directory, ++premises->staged);
    bool has_place =
        system_can_enter(path) ? mkdir(*place, 0755) == 0 : mknod(*place, S_IFREG | 0644, 0) == 0;
    return (has_place && mount(path, *place, NULL, MS_BIND | MS_REC, NULL) == 0) ||
           error_errno(err, "cannot share %s", path);
}

bool premises_share(struct premises *premises, const char *path, char **reachable,
                    struct error *err)
{
    if (system_is_within(premises->directory, path))
        return error_set(err, ERROR_INVALID,
                         "sandboxes must not see %s, which holds the gateway's own directory",
                         path);
    if (!premises->has_stage)
        *reachable = text_copy(path);
    else if (!put_on_stage(premises, path, reachable, err))
        return false;
    warn_if_closed(premises->account, path, *reachable);
    return true;
}
