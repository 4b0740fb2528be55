#include "gateway/container/bundle.h"

#include "gateway/container/mount_attributes.h"
#include "gateway/container/oci_config.h"
#include "gateway/isolation/plan.h"
#include "gateway/storage/saved_files.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* The root. */

/*
 * The options may have only 4 KiB, and cannot hold a comma or a colon. So the layers are named from
 * their directory, and the other directories by a descriptor. `volatile` skips every sync.
 */
static char *make_overlay_options(const struct plan *plan, struct id_map id_map, int programs_fd,
                                  int disk_fd)
{
    struct buffer options = {0};
    buffer_add_text(&options, "lowerdir=");
    if (!plan->image.merges_layers)
        buffer_printf(&options, "/proc/self/fd/%d/root:", programs_fd);
    for (size_t i = 0; i < json_array_size(plan->image.layers); i++)
        buffer_printf(&options, "%s%s/root", i > 0 ? ":" : "", plan_item(plan->image.layers, i));
    if (!plan->image.merges_layers)
        buffer_printf(&options,
                      ",upperdir=/proc/self/fd/%d/root,workdir=/proc/self/fd/%d/work,volatile",
                      disk_fd, disk_fd);
    buffer_printf(&options, ",index=off,metacopy=off,%s",
                  id_map.kind == ID_MAP_OF_ROOT ? "redirect_dir=on,xino=on" : "userxattr");
    return buffer_text(&options);
}

bool bundle_mount_root(const struct plan *plan, struct id_map id_map, struct error *err)
{
    AUTO(freep) char *root = text_format("%s/rootfs", plan->mount_point);
    if (!id_map_make_directory(id_map, "root", err) ||
        !id_map_make_directory(id_map, "work", err) || !id_map_make_directory(id_map, root, err))
        return false;
    AUTO(closep) int upper_fd = open("root", O_PATH | O_CLOEXEC);
    if (plan->image.saved_files != NULL &&
        !saved_files_copy(plan->image.saved_files, upper_fd, err))
        return false;
    AUTO(closep) int disk_fd = open(".", O_PATH | O_CLOEXEC);
    AUTO(closep) int programs_fd = open(plan->image.programs, O_PATH | O_CLOEXEC);
    AUTO(freep) char *options = make_overlay_options(plan, id_map, programs_fd, disk_fd);
    if (chdir(plan->image.layers_directory) < 0 ||
        mount("overlay", root, "overlay", MS_NODEV, options) < 0)
        return error_errno(
            err, "images need Linux 5.12, and a state directory on a local file system "
                 "such as ext4 (in a container, on a volume); mounting an overlay failed");
    if (fchdir(disk_fd) < 0)
        return error_errno(err, "cannot enter the sandbox's disk");
    return true;
}

/* The host's paths. */

/* Covers the host's `path` if it lies in `source`, which is mounted at `target`. */
static bool hide(const char *path, const char *source, const char *target)
{
    AUTO(freep) char *real_path = realpath(path, NULL);
    if (real_path == NULL || !system_is_within(real_path, source))
        return true;
    AUTO(freep) char *covered = text_format("%s%s", target, real_path + strlen(source));
    if (system_can_enter(real_path))
        return mount("hidden", covered, "tmpfs", 0, NULL) == 0;
    return mount("/dev/null", covered, NULL, MS_BIND, NULL) == 0;
}

static bool bind_path(const char *source, const char *target, struct error *err)
{
    int result = system_can_enter(source) ? mkdir(target, 0755) : mknod(target, S_IFREG | 0644, 0);
    if (result < 0 || mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(err, "cannot share %s", source);
    return true;
}

static bool mount_host_path(const struct plan *plan, const char *source, const char *target,
                            struct error *err)
{
    if (!bind_path(source, target, err))
        return false;
    for (size_t i = 0; i < json_array_size(plan->image.hidden_paths); i++)
        if (!hide(plan_item(plan->image.hidden_paths, i), source, target))
            return error_errno(err, "cannot hide %s", plan_item(plan->image.hidden_paths, i));
    if (!mount_make_read_only(target))
        return error_errno(err, "cannot make %s read-only", source);
    return true;
}

static bool mount_host_paths(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < json_array_size(plan->image.mounts); i++) {
        AUTO(freep) char *target = text_format("%s/mount-%zu", plan->mount_point, i);
        const json_t *item = json_array_get(plan->image.mounts, i);
        bool is_writable = json_is_true(json_array_get(item, 2));
        if (is_writable ? !bind_path(plan_item(item, 0), target, err)
                        : !mount_host_path(plan, plan_item(item, 0), target, err))
            return false;
    }
    /* runc copies its own program at each start, unless that is read-only. */
    AUTO(freep) char *runtime = text_format("%s/runtime", plan->mount_point);
    return mount_host_path(plan, plan->image.runtime, runtime, err);
}

bool bundle_complete(const struct plan *plan, struct id_map id_map, struct error *err)
{
    AUTO(freep) char *state = text_format("%s/state", plan->mount_point);
    AUTO(freep) char *run = text_format("%s/" PLAN_RUN_NAME, plan->mount_point);
    if (!mount_host_paths(plan, err) || !id_map_make_directory(id_map, state, err))
        return false;
    if (plan->image.is_gvisor &&
        (mkdir(run, 0755) < 0 || mount("run", run, "tmpfs", 0, "size=4k,nr_inodes=4") < 0))
        return error_errno(err, "cannot mount %s", run);

    AUTO(freep) char *config_path = text_format("%s/config.json", plan->mount_point);
    json_auto_t *config = oci_config_new(plan, id_map);
    if (json_dump_file(config, config_path, JSON_COMPACT) < 0)
        return error_errno(err, "cannot write %s", config_path);
    return true;
}
