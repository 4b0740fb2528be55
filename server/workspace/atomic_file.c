#include "server/workspace/atomic_file.h"

#include "protocol/random.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* A temporary name is one of these prefixes, which are equally long, followed by a UUID. */
#define NEW_FILE_PREFIX ".cellrun-new-"
#define REPLACEMENT_PREFIX ".cellrun-old-"

enum {
    MAX_SYMLINKS = 40
};

enum temporary_name atomic_file_classify_name(const char *name)
{
    if (strlen(name) != strlen(NEW_FILE_PREFIX) + UUID_SIZE - 1)
        return TEMPORARY_NAME_NONE;
    if (text_starts_with(name, NEW_FILE_PREFIX))
        return TEMPORARY_NAME_NEW_FILE;
    if (text_starts_with(name, REPLACEMENT_PREFIX))
        return TEMPORARY_NAME_REPLACEMENT;
    return TEMPORARY_NAME_NONE;
}

/*
 * Returns the path that the symbolic link `path` finally leads to, or a copy of `path` if it is no
 * link. Unlike realpath, this works when the link's target does not exist yet.
 */
static char *follow_symlinks(const char *path)
{
    char *current = text_copy(path);
    for (int i = 0; i < MAX_SYMLINKS; i++) {
        char next[PATH_MAX] = "";
        if (readlink(current, next, sizeof next - 1) <= 0)
            break;
        AUTO(freep) char *parent = path_parent(current);
        free(current);
        current = system_absolute_path(next, parent);
    }
    return current;
}

/* Returns the nearest directory above `path` that exists. The caller frees it. */
static char *existing_ancestor(const char *path)
{
    char *ancestor = path_parent(path);
    while (!path_exists(ancestor) && strcmp(ancestor, "/") != 0) {
        AUTO(freep) char *missing = ancestor;
        ancestor = path_parent(missing);
    }
    return ancestor;
}

static char *make_temporary_path(const struct atomic_file *file)
{
    char id[UUID_SIZE];
    random_uuid(id);
    const char *prefix = file->is_new ? NEW_FILE_PREFIX : REPLACEMENT_PREFIX;
    return text_format("%s/%s%s", file->directory, prefix, id);
}

/*
 * Opens an unnamed file. Where O_TMPFILE is not supported, as on NFS and in some
 * containers, the file gets a temporary name instead. Sets errno on failure.
 */
static bool open_temporary_file(struct atomic_file *file)
{
    file->fd = open(file->directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file->fd < 0 && errno == EOPNOTSUPP) {
        file->temporary_path = make_temporary_path(file);
        file->fd = open(file->temporary_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    }
    return file->fd >= 0;
}

/* Fills *info for the regular file at `path`. If nothing is there, sets *is_new instead. */
static bool stat_target(const char *path, struct stat *info, bool *is_new, struct error *err)
{
    *is_new = stat(path, info) < 0;
    if (*is_new && errno != ENOENT)
        return path_error(err, "write", path);
    if (!*is_new && !S_ISREG(info->st_mode))
        return error_set(err, ERROR_INVALID, "cannot write %s: it is %s", path,
                         S_ISDIR(info->st_mode) ? "a directory" : "not a regular file");
    return true;
}

bool atomic_file_check_room(const char *path, int64_t size, struct error *err)
{
    AUTO(freep) char *target = follow_symlinks(path);
    AUTO(freep) char *directory = existing_ancestor(target);
    struct statvfs disk;
    if (statvfs(directory, &disk) < 0 || disk.f_blocks == 0)
        return true; /* some file systems do not know their size */
    uint64_t free_size = disk.f_bfree * disk.f_frsize;
    if ((uint64_t)size > free_size)
        return error_set(err, ERROR_NO_SPACE, "cannot write %s: %s (%.1f MiB is free)", path,
                         strerror(ENOSPC), (double)free_size / (1024 * 1024));
    return true;
}

bool atomic_file_open(struct atomic_file *file, const char *path, const struct account *owner,
                      bool replaces_owner, struct error *err)
{
    file->target = follow_symlinks(path);

    /* The initial values apply to a new file. */
    struct stat old = {.st_mode = S_IFREG | 0644, .st_uid = owner->uid, .st_gid = owner->gid};
    if (!stat_target(path, &old, &file->is_new, err))
        return false;

    file->owner = owner;
    file->directory = existing_ancestor(file->target);
    if (!open_temporary_file(file))
        return path_error(err, "write", path);

    /*
     * A failure of fchown is no error, because only root can give a file to another user. A file
     * whose owner changes loses its setuid, setgid and sticky bits.
     */
    uid_t uid = replaces_owner ? owner->uid : old.st_uid;
    gid_t gid = replaces_owner ? owner->gid : old.st_gid;
    bool is_chowned = fchown(file->fd, uid, gid) == 0;
    bool has_old_owner = is_chowned && uid == old.st_uid;
    file->mode = old.st_mode & (has_old_owner ? ALLPERMS : ACCESSPERMS);
    return true;
}

bool atomic_file_write(struct atomic_file *file, struct span bytes, struct error *err)
{
    if (!system_write(file->fd, bytes))
        return path_error(err, "write", file->target);
    return true;
}

/* Gives the unnamed file the name `path`. Sets errno on failure. */
static bool link_as(const struct atomic_file *file, const char *path)
{
    AUTO(freep) char *proc_path = text_format("/proc/self/fd/%d", file->fd);
    return linkat(AT_FDCWD, proc_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Sets errno on failure. */
static bool ensure_temporary_name(struct atomic_file *file)
{
    if (file->temporary_path != NULL)
        return true;
    file->temporary_path = make_temporary_path(file);
    return link_as(file, file->temporary_path);
}

/*
 * Puts the file at its target path, and sets errno on failure. linkat cannot replace an existing
 * file, so a replacement is linked under a temporary name and then renamed.
 */
static bool move_into_place(struct atomic_file *file)
{
    if (file->temporary_path == NULL && file->is_new && link_as(file, file->target))
        return true;
    if (!ensure_temporary_name(file))
        return false;
    if (rename(file->temporary_path, file->target) < 0)
        return false;
    free(file->temporary_path);
    file->temporary_path = NULL;
    return true;
}

/*
 * Sets the mode, and swaps the descriptor for an O_PATH one before the file becomes visible,
 * because a file that is open for writing cannot be executed (ETXTBSY). Sets errno on failure.
 */
static bool finish_writing(struct atomic_file *file)
{
    fchmod(file->fd, file->mode);
    AUTO(freep) char *proc_path = text_format("/proc/self/fd/%d", file->fd);
    int path_fd = open(proc_path, O_PATH | O_CLOEXEC);
    if (path_fd < 0)
        return false;
    bool is_written = close(file->fd) == 0;
    file->fd = path_fd;
    return is_written;
}

bool atomic_file_release_descriptor(struct atomic_file *file, struct error *err)
{
    if (!finish_writing(file) || !ensure_temporary_name(file))
        return path_error(err, "write", file->target);
    closep(&file->fd);
    return true;
}

bool atomic_file_commit(struct atomic_file *file, struct error *err)
{
    if (file->fd >= 0 && !finish_writing(file))
        return path_error(err, "write", file->target);
    AUTO(freep) char *parent = path_parent(file->target);
    if (file->is_new && !path_make_directories(parent, file->owner, err))
        return false;
    if (!move_into_place(file))
        return path_error(err, "write", file->target);

    /* Let watchers see a write: inotify reports a change of the mtime alone as IN_MODIFY. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};
    utimensat(AT_FDCWD, file->target, times, 0);
    return true;
}

void atomic_file_close(struct atomic_file *file)
{
    if (file->temporary_path != NULL)
        unlink(file->temporary_path);
    closep(&file->fd);
    free(file->temporary_path);
    free(file->target);
    free(file->directory);
    *file = ATOMIC_FILE_EMPTY;
}
