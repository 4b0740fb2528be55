#include "gateway/isolation/host.h"

#include "common/process/janitor.h"
#include "common/process/spawn.h"
#include "gateway/isolation/prerequisites.h"
#include "gateway/isolation/seccomp.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* The subdirectory of the private directory in which host_share_path makes its bind mounts. */
#define BIND_DIRECTORY "stage"

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    remove(path);
    return 0;
}

/*
 * Removes the private directory and the cgroups. This runs in the janitor, which was forked before
 * the gateway got its own mount namespace. The janitor therefore sees none of the bind mounts, and
 * cannot delete the host's files through them.
 */
static void clean_up_after_gateway(void *arg)
{
    const struct host *host = arg;
    nftw(host->directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    cgroup_root_remove_leftovers(host->cgroup_root);
}

/* Makes the private directory, and starts the janitor that will remove it. */
static bool make_private_directory(struct host *host, struct error *err)
{
    /* The sandboxes' user may not be allowed to enter root's TMPDIR. */
    const char *parent = geteuid() == 0 ? "/tmp" : system_temporary_directory();
    AUTO(freep) char *pattern = text_format("%s/cellrun-gateway-XXXXXX", parent);
    if (mkdtemp(pattern) == NULL)
        return error_errno(err, "cannot make a directory in %s", parent);
    host->directory = memory_check(realpath(pattern, NULL));
    host->janitor_fd = janitor_start(clean_up_after_gateway, host);

    AUTO(freep) char *sockets = text_format("%s/sockets", host->directory);
    if (chmod(host->directory, 0711) < 0 || mkdir(sockets, 0700) < 0)
        return error_errno(err, "cannot make %s", sockets);
    host->sockets_fd = open(sockets, O_PATH | O_CLOEXEC);
    if (host->sockets_fd < 0)
        return error_errno(err, "cannot make %s", sockets);
    return true;
}

/*
 * Moves the gateway into a mount namespace of its own, and mounts a tmpfs on BIND_DIRECTORY there.
 * Returns false if that is not allowed, which in a container can happen even to root.
 */
static bool make_bind_directory(const struct host *host)
{
    AUTO(freep) char *path = text_format("%s/" BIND_DIRECTORY, host->directory);
    if (mkdir(path, 0700) < 0)
        return false;
    if (unshare(CLONE_NEWNS) < 0)
        return false;
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return false;
    return mount(BIND_DIRECTORY, path, "tmpfs", 0, "mode=711") == 0;
}

/* The sandboxes' user executes bubblewrap, and may not be able to enter the directories above it.
 */
static bool use_bundled_bwrap(struct host *host, struct error *err)
{
    AUTO(freep) char *installation = system_beside_executable(".");
    AUTO(freep) char *shared = NULL;
    if (!host_share_path(host, installation, &shared, err))
        return false;
    host->bwrap_path = text_format("%s/" BUNDLED_BWRAP, shared);
    return true;
}

bool host_open(struct host *host, struct event_base *base, const struct account *account,
               const char *cgroup_path, struct error *err)
{
    host->base = base;
    host->account = account;
    host->reaper = reaper_new(base);
    host->workers = worker_pool_new(base);
    host->cgroup_root = cgroup_root_new(base, host->workers, cgroup_path);
    host->memory_monitor = sandbox_memory_monitor_new(host->cgroup_root);
    process_trees_init(&host->process_trees, base, host->reaper);
    host->janitor_fd = -1;
    host->descriptor_limit = spawn_raise_descriptor_limit();
    host->sockets_fd = -1;
    if (!prerequisites_find_bwrap(account, &host->bwrap_path, err))
        return false;
    if (!make_private_directory(host, err))
        return false;
    if (!seccomp_filter_compile(&host->seccomp_program, err))
        return false;
    if (geteuid() == 0)
        host->has_bind_directory = make_bind_directory(host);
    if (host->bwrap_path == NULL)
        return use_bundled_bwrap(host, err);
    return true;
}

void host_close(struct host *host)
{
    sandbox_memory_monitor_free(host->memory_monitor);
    cgroup_root_free(host->cgroup_root);
    worker_pool_free(host->workers);
    janitor_finish(&host->janitor_fd);
    process_trees_free(&host->process_trees);
    reaper_free(host->reaper);
    closep(&host->sockets_fd);
    buffer_free(&host->seccomp_program);
    list_free(&host->logged_warnings);
    list_free(&host->bound_paths);
    free(host->directory);
    free(host->bwrap_path);
}

/* The path names the directory by its descriptor, because sun_path has room for only 107 bytes. */
char *host_socket_path(const struct host *host, const char *name)
{
    return text_format("/proc/self/fd/%d/%s", host->sockets_fd, name);
}

int host_listen(const struct host *host, const char *name)
{
    AUTO(freep) char *path = host_socket_path(host, name);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

/*
 * Logs a warning about `path` if the sandboxes' user cannot read `source`. Inside a sandbox, the
 * only symptom would be that a package or a file seems to be missing.
 */
static void warn_if_unreadable(const struct account *account, const char *path, const char *source)
{
    if (!account_is_other(account))
        return;
    int mode = system_can_enter(source) ? R_OK | X_OK : R_OK;
    bool is_unreadable = false;
    struct error ignored;
    if (account_switch_thread(account, &ignored))
        is_unreadable = faccessat(AT_FDCWD, source, mode, AT_EACCESS) < 0;
    account_restore_thread();
    if (is_unreadable)
        log_line("warning: sandboxes are the user %s, who cannot read %s; open it with "
                 "`chmod -R a+rX`, or see --user",
                 account->name, path);
}

static char *make_mount_point_path(const struct host *host, size_t number)
{
    return text_format("%s/" BIND_DIRECTORY "/%zu", host->directory, number);
}

/* Bind-mounts `path` in BIND_DIRECTORY. The caller frees *mount_point, even after a failure. */
static bool bind_mount(struct host *host, const char *path, char **mount_point, struct error *err)
{
    char *real_path = realpath(path, NULL);
    if (real_path == NULL)
        return error_errno(err, "cannot share %s", path);
    *mount_point = make_mount_point_path(host, host->bound_paths.count);
    list_add(&host->bound_paths, real_path);
    int result;
    if (system_can_enter(path))
        result = mkdir(*mount_point, 0755);
    else
        result = mknod(*mount_point, S_IFREG | 0644, 0);
    if (result < 0 || mount(path, *mount_point, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot share %s", path);
    return true;
}

bool host_share_path(struct host *host, const char *path, char **source, struct error *err)
{
    if (system_is_within(host->directory, path))
        return error_set(err, ERROR_INVALID,
                         "sandboxes must not see %s, which holds the gateway's own directory",
                         path);
    if (!host->has_bind_directory)
        *source = text_copy(path);
    else if (!bind_mount(host, path, source, err))
        return false;
    warn_if_unreadable(host->account, path, *source);
    return true;
}

/*
 * Mounts what is at `path` now in place of the mount at `mount_point`. Keeps the old mount if the
 * path now leads through a symbolic link. With such a link, the owner of the path could make root
 * share a directory that is closed to that owner.
 */
static bool rebind(const char *path, const char *mount_point, struct error *err)
{
    AUTO(closep) int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot share %s", path);
    AUTO(freep) char *opened = text_format("/proc/self/fd/%d", fd);
    char real_path[PATH_MAX] = "";
    if (readlink(opened, real_path, sizeof real_path - 1) < 0)
        return error_errno(err, "cannot share %s", path);
    if (strcmp(real_path, path) != 0)
        return true;
    umount2(mount_point, MNT_DETACH);
    if (mount(opened, mount_point, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot share %s", path);
    return true;
}

bool host_refresh_shared_paths(const struct host *host, struct error *err)
{
    for (size_t i = 0; i < host->bound_paths.count; i++) {
        const char *path = host->bound_paths.items[i];
        AUTO(freep) char *mount_point = make_mount_point_path(host, i);
        struct stat present;
        struct stat mounted;
        if (stat(path, &present) < 0 || stat(mount_point, &mounted) < 0)
            continue;
        bool is_replaced = present.st_dev != mounted.st_dev || present.st_ino != mounted.st_ino;
        bool is_same_type = S_ISDIR(present.st_mode) == S_ISDIR(mounted.st_mode);
        if (is_replaced && is_same_type && !rebind(path, mount_point, err))
            return false;
    }
    return true;
}
