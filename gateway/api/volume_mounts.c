#include "gateway/api/volume_mounts.h"

#include "gateway/api/members.h"
#include "gateway/isolation/paths.h"
#include "gateway/storage/volumes.h"
#include "protocol/document.h"
#include "protocol/e2b/checkpoint.h"
#include "support/memory.h"
#include "support/system.h"

#include <limits.h>

enum {
    MAX_MOUNTS = 32
};

static const char *const reserved_paths[] = {
    "/dev", "/proc", "/sys", "/opt/sandbox", IMAGE_CELLRUN_PATH, CHECKPOINT_DIRECTORY,
};

/*
 * A volume may lie below these paths, but not at them: a sandbox's start needs or changes their
 * files.
 */
static const char *const system_paths[] = {
    "/bin",           "/etc",     "/etc/group", "/etc/hosts", "/etc/passwd", "/etc/resolv.conf",
    "/etc/sudoers.d", "/home",    "/lib",       "/lib64",     "/sbin",       "/tmp",
    "/usr",           "/usr/bin", "/usr/lib",
};

static const char *mount_text(const json_t *mount, const char *name)
{
    return document_text(json_object_get(mount, name));
}

static bool overlaps(const char *a, const char *b)
{
    return system_is_within(a, b) || system_is_within(b, a);
}

static bool check_path(const char *path, const json_t *earlier_mounts, struct error *err)
{
    AUTO(freep) char *clean = system_clean_path(path);
    if (strcmp(path, clean) != 0 || strlen(path) >= PATH_MAX / 2)
        return error_set(
            err, ERROR_INVALID,
            "%.200s must be a short absolute path, without \".\", \"..\" or extra slashes", path);
    for (size_t i = 0; i < COUNT_OF(reserved_paths); i++)
        if (overlaps(path, reserved_paths[i]))
            return error_set(err, ERROR_INVALID, "%.200s overlaps %s, which the sandbox needs",
                             path, reserved_paths[i]);
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        if (strcmp(path, system_paths[i]) == 0)
            return error_set(err, ERROR_INVALID, "a volume would hide %s, which the sandbox needs",
                             path);

    /* Mounts must not nest, because the inner one would follow links in the outer volume. */
    for (size_t i = 0; i < json_array_size(earlier_mounts); i++) {
        const char *other = mount_text(json_array_get(earlier_mounts, i), "path");
        if (overlaps(path, other))
            return error_set(err, ERROR_INVALID, "the paths %.200s and %.200s overlap", other,
                             path);
    }
    return true;
}

bool volume_mounts_parse(const json_t *given, json_t **mounts, struct error *err)
{
    if (members_is_empty(given))
        return true;
    if (!json_is_array(given) || json_array_size(given) > MAX_MOUNTS)
        return error_set(err, ERROR_MALFORMED, "it must be an array of up to %d mounts",
                         MAX_MOUNTS);
    *mounts = memory_check(json_array());
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *name = mount_text(json_array_get(given, i), "name");
        const char *path = mount_text(json_array_get(given, i), "path");
        if (name == NULL || path == NULL)
            return error_set(err, ERROR_MALFORMED, "each mount needs a name and a path");
        if (!check_path(path, *mounts, err))
            return false;
        json_array_append_new(*mounts, json_pack("{ss ss}", "name", name, "path", path));
    }
    return true;
}

static bool check_not_shared(const struct sandbox_template *template, const char *path,
                             struct error *err)
{
    for (size_t i = 0; i < template->visible_paths.count; i++)
        if (overlaps(path, template->visible_paths.items[i]))
            return error_set(err, ERROR_INVALID,
                             "%.200s overlaps %s, which the sandbox gets from the host", path,
                             template->visible_paths.items[i]);
    return true;
}

bool volume_mounts_resolve(struct store *store, struct sandbox_spec *spec, struct error *err)
{
    size_t index;
    json_t *mount;
    json_array_foreach(spec->volume_mounts, index, mount) {
        AUTO(volume_close) struct volume volume = {0};
        if (!check_not_shared(spec->template, mount_text(mount, "path"), err) ||
            !volume_open_by_name(store, mount_text(mount, "name"), &volume, err)) {
            err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_INVALID : err->kind;
            return error_wrap(err, "volumeMounts");
        }
        json_object_set_new(mount, "id", json_string(volume.id));
    }
    return true;
}
