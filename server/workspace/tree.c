#include "server/workspace/tree.h"

#include "server/workspace/atomic_file.h"
#include "server/workspace/metadata.h"
#include "server/workspace/paths.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>

enum {
    MAX_DEPTH = PATH_MAX / 2 /* all that a path can name; each level holds a descriptor */
};

bool tree_check_directory(const char *path, const char *verb, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return path_lookup_failure(err, verb, path);
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 || path_failure(err, verb, path);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Leaves `fd` open. On failure, see errno. */
static bool read_names(int fd, struct list *names)
{
    AUTO(closep) int copy_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    DIR *directory = copy_fd >= 0 ? fdopendir(copy_fd) : NULL;
    if (directory == NULL)
        return false;
    copy_fd = -1; /* it is the directory's */
    for (const struct dirent *entry; errno = 0, (entry = readdir(directory)) != NULL;)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_add(names, text_copy(entry->d_name));
    int errnum = errno;
    closedir(directory);
    errno = errnum;
    return errnum == 0;
}

bool tree_walk(const char *path, long depth, tree_visit *visit, void *arg, struct error *err)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(list_free) struct list names = {0};
    if (fd < 0 || !read_names(fd, &names))
        return errno == ENOENT || errno == EACCES || errno == ENOTDIR ||
               path_failure(err, "list", path);
    if (names.count > 0)
        qsort(names.items, names.count, sizeof(char *), compare_names);

    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        if (draft_name_kind(names.items[i]) != DRAFT_NONE ||
            fstatat(fd, names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO(freep) char *child = system_absolute_path(names.items[i], path);
        if (!visit(arg, child, &info, err) ||
            (S_ISDIR(info.st_mode) && depth > 1 && !tree_walk(child, depth - 1, visit, arg, err)))
            return false;
    }
    return true;
}

/* By descriptors, so that a link put in a directory's place leads nowhere. Failure sets errno. */
static bool remove_at(int parent_fd, const char *name, int depth)
{
    if (depth > MAX_DEPTH) {
        errno = ENAMETOOLONG;
        return false;
    }
    struct stat info;
    if (fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    if (S_ISDIR(info.st_mode)) {
        if ((info.st_mode & S_IRWXU) != S_IRWXU) /* as in Go's cache of modules */
            fchmodat(parent_fd, name, info.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW);
        AUTO(closep)
        int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        AUTO(list_free) struct list names = {0};
        if (fd < 0 || !read_names(fd, &names))
            return errno == ENOENT;
        for (size_t i = 0; i < names.count; i++)
            if (!remove_at(fd, names.items[i], depth + 1))
                return false;
    }
    return unlinkat(parent_fd, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
           errno == ENOENT;
}

bool tree_remove(const char *path, struct error *err)
{
    return remove_at(AT_FDCWD, path, 0) || path_failure(err, "remove", path);
}

struct copying {
    const char *source;
    const char *destination;
    const struct account *owner;
};

static bool copy_file(const char *from, const char *to, const struct stat *info,
                      const struct account *owner, struct error *err)
{
    AUTO(closep) int fd = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return path_failure(err, "read", from);
    AUTO(draft_close) struct draft draft = DRAFT_EMPTY;
    if (!draft_begin(&draft, to, owner, true, err))
        return false;
    for (ssize_t size; (size = sendfile(draft.fd, fd, NULL, INT_MAX)) != 0;)
        if (size < 0)
            return path_failure(err, "write", to);
    draft.mode = info->st_mode & ACCESSPERMS;

    AUTO(list_free) struct list metadata = {0};
    metadata_load(from, &metadata);
    if (!metadata_write(draft.fd, &metadata) && errno != ENOTSUP)
        return path_failure(err, "keep metadata with", to);
    if (!draft_publish(&draft, err))
        return false;
    utimensat(AT_FDCWD, to, (const struct timespec[]){info->st_atim, info->st_mtim}, 0);
    return true;
}

static bool copy_one(void *arg, const char *from, const struct stat *info, struct error *err)
{
    const struct copying *copying = arg;
    AUTO(freep)
    char *to = text_format("%s%s", copying->destination, from + strlen(copying->source));
    if (S_ISREG(info->st_mode))
        return copy_file(from, to, info, copying->owner, err);

    /* What the walk would pass over must not be removed afterwards. */
    if (S_ISDIR(info->st_mode))
        return (faccessat(AT_FDCWD, from, R_OK | X_OK, AT_EACCESS) == 0 ||
                path_failure(err, "read", from)) &&
               path_make_directories(to, copying->owner, err) &&
               (chmod(to, (info->st_mode & ACCESSPERMS) | S_IRWXU) == 0 ||
                path_failure(err, "write", to));
    char target[PATH_MAX] = "";
    if (!S_ISLNK(info->st_mode))
        errno = EXDEV;
    else if (readlink(from, target, sizeof target - 1) > 0 && symlink(target, to) == 0)
        return true;
    return path_failure(err, "move", from);
}

/* As rename does, a directory replaces only an empty one, and a link is replaced, not followed. */
static bool make_way(const char *destination, const struct stat *coming)
{
    struct stat there;
    if (lstat(destination, &there) < 0)
        return errno == ENOENT;
    if (S_ISDIR(coming->st_mode))
        return rmdir(destination) == 0;
    return !(S_ISLNK(coming->st_mode) || S_ISLNK(there.st_mode)) || unlink(destination) == 0;
}

bool tree_move(const char *source, const char *destination, const struct account *owner,
               struct error *err)
{
    struct stat info;
    if (lstat(source, &info) < 0)
        return path_lookup_failure(err, "move", source);
    AUTO(freep) char *parent = path_parent(destination);
    if (strcmp(source, destination) != 0 && system_is_within(destination, source))
        return error_set(err, ERROR_INVALID, "cannot move %.1500s into itself", source);
    if (!path_make_directories(parent, owner, err))
        return false;
    if (rename(source, destination) == 0)
        return true;

    if (errno != EXDEV || !make_way(destination, &info))
        return path_failure(err, "move to", destination);
    struct copying copying = {source, destination, owner};
    return copy_one(&copying, source, &info, err) &&
           (!S_ISDIR(info.st_mode) || tree_walk(source, LONG_MAX, copy_one, &copying, err)) &&
           tree_remove(source, err);
}
