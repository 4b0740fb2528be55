/*
 * cellrun-container: starts one sandbox that has a disk or volumes, and enforces the disk's limit.
 * isolation/plan.h has its interface. It is a program of its own because it blocks, enters
 * namespaces, and holds the sandbox's mounts, so that they disappear when it exits.
 */
#include "common/process/spawn.h"
#include "gateway/container/bundle.h"
#include "gateway/container/disk.h"
#include "gateway/container/mount_attributes.h"
#include "gateway/container/oci_init.h"
#include "gateway/container/program_layer.h"
#include "gateway/isolation/plan.h"
#include "gateway/storage/file_tree.h"
#include "support/log.h"
#include "support/memory.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Returns the sandbox's status. If its files pass their limit, this process dies instead. */
static int supervise(const struct plan *plan, pid_t child, int namespace_fd)
{
    /*
     * Point the sandbox's descriptors at /dev/null, so that the gateway sees EOF when the sandbox
     * exits, and their numbers are not reused.
     */
    AUTO(closep) int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int fd = 0; fd < plan->fd_count; fd++)
        if (fd != STDERR_FILENO)
            dup2(null_fd, fd);
    int status;
    if (!disk_supervise(plan, child, namespace_fd, &status))
        raise(PLAN_DISK_FULL_SIGNAL);
    return status;
}

/* A host template. */

static bool start_bubblewrap(const struct plan *plan, const struct account *account, pid_t *pid,
                             struct error *err)
{
    AUTO(freep) char *root = realpath("root", NULL);
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, plan_item(plan->bubblewrap.command, 0));
    if (plan->directory != NULL)
        LIST_ADD(&argv, "--bind", root, "/");
    for (size_t i = 1; i < json_array_size(plan->bubblewrap.command); i++)
        LIST_ADD(&argv, plan_item(plan->bubblewrap.command, i));
    AUTO(closep) int handshake_fd = dup(STDIN_FILENO);
    struct spawn_plan launch = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .input_fd = handshake_fd,
        .output_fd = STDOUT_FILENO,
        .error_fd = STDERR_FILENO,
        .account = account,
        .user_namespace_fd = plan->bubblewrap.user_namespace_fd,
    };
    for (int fd = STDERR_FILENO + 1; fd < plan->fd_count; fd++)
        launch.more_fds[fd - STDERR_FILENO - 1] = fd;
    return spawn(&launch, pid, err);
}

/*
 * Root mounts the disk where the sandboxes' user can reach it. A gateway that is not root uses the
 * directory directly.
 */
static bool make_root(const struct plan *plan, const struct account *account, bool is_root,
                      struct error *err)
{
    if (!disk_open(plan, is_root, err))
        return false;
    if (mkdir("root", 0755) < 0 || (is_root && chown("root", account->uid, account->gid) < 0))
        return error_errno(err, "cannot make the sandbox's root");
    return true;
}

/* Only root has volumes here. Their files have the ids of images, which `account` is not among. */
static bool mount_volumes(const struct plan *plan, const struct account *account, struct error *err)
{
    if (plan->volumes == NULL)
        return true;
    struct id_map id_map = id_map_of_host();
    id_map.kind = ID_MAP_OF_MOUNT;
    id_map.account_uid = account->uid;
    id_map.account_gid = account->gid;
    AUTO(closep) int namespace_fd = -1;
    if (!id_map_open_namespace(id_map, &namespace_fd, err))
        return false;
    for (size_t i = 0; i < json_array_size(plan->volumes); i++) {
        AUTO(freep) char *target = text_format(PLAN_VOLUME_FORMAT, plan->mount_point, i);
        if (mkdir(target, 0755) < 0 ||
            !mount_with_id_map(plan_item(plan->volumes, i), target, namespace_fd))
            return error_errno(
                err, "as root, volumes need Linux 5.12, and a state directory on a "
                     "file system with idmapped mounts, such as ext4; mounting one failed");
    }
    return true;
}

static bool run_bubblewrap(const struct plan *plan, int *status, struct error *err)
{
    bool is_root = geteuid() == 0;
    AUTO(account_free) struct account account = {0};
    if (plan->bubblewrap.account != NULL && !account_find(plan->bubblewrap.account, &account, err))
        return false;
    AUTO(closep) int namespace_fd = -1;
    if (is_root
            ? !id_map_unshare_mounts(-1, err)
            : !id_map_open_namespace((struct id_map){.kind = ID_MAP_SINGLE}, &namespace_fd, err))
        return false;
    if (plan->directory != NULL ? !make_root(plan, &account, is_root, err)
                                : !disk_prepare_mount_point(plan, err))
        return false;
    pid_t child;
    if (!mount_volumes(plan, &account, err) || !start_bubblewrap(plan, &account, &child, err))
        return false;
    *status = supervise(plan, child, is_root ? 0 : namespace_fd);
    return true;
}

/* An image. */

static bool merge_layers(const struct plan *plan, struct error *err)
{
    AUTO(freep) char *merged = text_format("%s/rootfs/.", plan->mount_point);
    return spawn_and_wait((char *[]){"cp", "-a", "--no-preserve=xattr", merged, "root", NULL}, NULL,
                          err);
}

/* Leaves nothing in the disk but the layer's files, and makes those outlast a crash of the host. */
static bool finish_layer(struct error *err)
{
    unlink(PLAN_USAGE_NAME);
    if (!file_tree_remove("work", 0, err))
        return false;
    AUTO(closep) int fd = open(".", O_RDONLY | O_CLOEXEC);
    if (syncfs(fd) < 0)
        return error_errno(err, "cannot write the layer to the disk");
    return true;
}

static bool run_image(const struct plan *plan, int *status, struct error *err)
{
    const struct id_map id_map = id_map_of_host();
    AUTO(closep) int namespace_fd = -1;
    if (!program_layer_prepare(plan->image.programs, plan->image.python, id_map, plan->image.mounts,
                               err))
        return false;
    if (!id_map_open_namespace(id_map, &namespace_fd, err) ||
        !id_map_unshare_mounts(namespace_fd, err))
        return false;
    if (!disk_open(plan, true, err) || !bundle_mount_root(plan, id_map, err))
        return false;
    if (plan->image.merges_layers)
        return merge_layers(plan, err) && finish_layer(err);

    pid_t child;
    if (!bundle_complete(plan, id_map, err) || !oci_init_start(plan, namespace_fd, &child, err))
        return false;
    *status = supervise(plan, child, 0);
    return *status != 0 || !plan->image.makes_layer || finish_layer(err);
}

static bool run(int plan_fd, int *status, struct error *err)
{
    struct plan plan;
    if (!plan_read(plan_fd, &plan, err))
        return false;
    umask(022);
    return plan.bubblewrap.command != NULL ? run_bubblewrap(&plan, status, err)
                                           : run_image(&plan, status, err);
}

/* This ends with _exit, because a sanitizer's check at exit cannot run in all of the namespaces. */
int main(int argc, char **argv)
{
    struct error err;
    int status = EXIT_SUCCESS;
    if (argc != 2)
        log_line(CONTAINER_PROGRAM " is a part of cellrun, and is not meant to be run by hand");
    else if (run((int)strtol(argv[1], NULL, 10), &status, &err))
        _exit(status);
    else
        log_line("%s", err.text);
    _exit(EXIT_FAILURE);
}
