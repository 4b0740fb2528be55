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

/* Removal holds a descriptor for each level, so it stops at the deepest that a path can name. */
enum {
    MAX_REMOVE_DEPTH = PATH_MAX / 2
};

bool tree_check_directory(const char *path, const char *verb, struct error *err)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return path_lookup_error(err, verb, path);
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return path_error(err, verb, path);
    return true;
}

/* Walking. */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Appends the directory's names, except "." and "..". Leaves `fd` open. Sets errno on failure. */
static bool read_names(int fd, struct list *names)
{
    AUTO(closep) int duplicate_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (duplicate_fd < 0)
        return false;
    DIR *directory = fdopendir(duplicate_fd);
    if (directory == NULL)
        return false;
    duplicate_fd = -1; /* closedir closes it */

    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (entry == NULL)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_add(names, text_copy(entry->d_name));
    }
    int errnum = errno;
    closedir(directory);
    errno = errnum;
    return errnum == 0;
}

bool tree_walk(const char *path, long depth, tree_visit *visit, void *arg, struct error *err)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(list_free) struct list names = {0};
    if (fd < 0 || !read_names(fd, &names)) {
        if (errno == ENOENT || errno == EACCES || errno == ENOTDIR)
            return true;
        return path_error(err, "list", path);
    }
    if (names.count > 0)
        qsort(names.items, names.count, sizeof(char *), compare_names);

    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (atomic_file_classify_name(name) != TEMPORARY_NAME_NONE)
            continue;
        struct stat info;
        if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO(freep) char *child = system_absolute_path(name, path);
        if (!visit(arg, child, &info, err))
            return false;
        bool descends = S_ISDIR(info.st_mode) && depth > 1;
        if (descends && !tree_walk(child, depth - 1, visit, arg, err))
            return false;
    }
    return true;
}

/* Removing. */

/*
 * Removes `name` in the directory `parent_fd`, with all its contents. Sets errno on failure. It
 * descends by descriptors, so that a symbolic link that is swapped in for a directory meanwhile
 * cannot lead the removal out of the tree.
 */
static bool remove_at(int parent_fd, const char *name, int depth)
{
    if (depth > MAX_REMOVE_DEPTH) {
        errno = ENAMETOOLONG;
        return false;
    }
    struct stat info;
    if (fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    if (S_ISDIR(info.st_mode)) {
        /* A read-only directory, as in Go's module cache, must be made writable to be emptied. */
        if ((info.st_mode & S_IRWXU) != S_IRWXU)
            fchmodat(parent_fd, name, info.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW);
        const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
        AUTO(closep) int fd = openat(parent_fd, name, flags);
        AUTO(list_free) struct list names = {0};
        if (fd < 0 || !read_names(fd, &names))
            return errno == ENOENT;
        for (size_t i = 0; i < names.count; i++)
            if (!remove_at(fd, names.items[i], depth + 1))
                return false;
    }
    if (unlinkat(parent_fd, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) < 0)
        return errno == ENOENT;
    return true;
}

bool tree_remove(const char *path, struct error *err)
{
    if (!remove_at(AT_FDCWD, path, 0))
        return path_error(err, "remove", path);
    return true;
}

/* Moving. */

/* The roots and the new owner of a tree that is being copied to another file system. */
struct tree_copy {
    const char *source;
    const char *destination;
    const struct account *owner;
};

/* Copies a regular file, with its permissions, times and metadata (metadata.h). */
static bool copy_file(const char *from, const char *to, const struct stat *info,
                      const struct account *owner, struct error *err)
{
    AUTO(closep) int fd = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return path_error(err, "read", from);
    AUTO(atomic_file_close) struct atomic_file file = ATOMIC_FILE_EMPTY;
    if (!atomic_file_open(&file, to, owner, true, err))
        return false;
    for (;;) {
        ssize_t size = sendfile(file.fd, fd, NULL, INT_MAX);
        if (size < 0)
            return path_error(err, "write", to);
        if (size == 0)
            break;
    }
    file.mode = info->st_mode & ACCESSPERMS;

    AUTO(list_free) struct list metadata = {0};
    metadata_read(from, &metadata);
    if (!metadata_write(file.fd, &metadata) && errno != ENOTSUP)
        return path_error(err, "keep metadata with", to);
    if (!atomic_file_commit(&file, err))
        return false;
    utimensat(AT_FDCWD, to, (const struct timespec[]){info->st_atim, info->st_mtim}, 0);
    return true;
}

/* Creates the copy of a directory, without its contents. */
static bool copy_directory(const char *from, const char *to, const struct stat *info,
                           const struct account *owner, struct error *err)
{
    /* tree_walk would skip an unreadable directory, whose files would then be removed uncopied. */
    if (faccessat(AT_FDCWD, from, R_OK | X_OK, AT_EACCESS) < 0)
        return path_error(err, "read", from);
    if (!path_make_directories(to, owner, err))
        return false;
    if (chmod(to, (info->st_mode & ACCESSPERMS) | S_IRWXU) < 0)
        return path_error(err, "write", to);
    return true;
}

static bool copy_symlink(const char *from, const char *to, struct error *err)
{
    char target[PATH_MAX] = "";
    if (readlink(from, target, sizeof target - 1) <= 0 || symlink(target, to) < 0)
        return path_error(err, "move", from);
    return true;
}

/* Copies one file of the source tree. Devices, FIFOs and sockets fail with EXDEV. */
static bool copy_entry(void *arg, const char *from, const struct stat *info, struct error *err)
{
    const struct tree_copy *copy = arg;
    AUTO(freep) char *to = text_format("%s%s", copy->destination, from + strlen(copy->source));
    if (S_ISREG(info->st_mode))
        return copy_file(from, to, info, copy->owner, err);
    if (S_ISDIR(info->st_mode))
        return copy_directory(from, to, info, copy->owner, err);
    if (S_ISLNK(info->st_mode))
        return copy_symlink(from, to, err);
    errno = EXDEV;
    return path_error(err, "move", from);
}

/*
 * Removes what is at `destination` where a copy would not replace it as rename does: a directory
 * replaces only an empty directory, and a symbolic link is replaced rather than followed. Sets
 * errno on failure.
 */
static bool clear_destination(const char *destination, const struct stat *source_info)
{
    struct stat existing;
    if (lstat(destination, &existing) < 0)
        return errno == ENOENT;
    if (S_ISDIR(source_info->st_mode))
        return rmdir(destination) == 0;
    if (S_ISLNK(source_info->st_mode) || S_ISLNK(existing.st_mode))
        return unlink(destination) == 0;
    return true;
}

bool tree_move(const char *source, const char *destination, const struct account *owner,
               struct error *err)
{
    struct stat info;
    if (lstat(source, &info) < 0)
        return path_lookup_error(err, "move", source);
    if (strcmp(source, destination) != 0 && system_is_within(destination, source))
        return error_set(err, ERROR_INVALID, "cannot move %.1500s into itself", source);
    AUTO(freep) char *parent = path_parent(destination);
    if (!path_make_directories(parent, owner, err))
        return false;
    if (rename(source, destination) == 0)
        return true;
    if (errno != EXDEV)
        return path_error(err, "move to", destination);

    if (!clear_destination(destination, &info))
        return path_error(err, "move to", destination);
    struct tree_copy copy = {.source = source, .destination = destination, .owner = owner};
    if (!copy_entry(&copy, source, &info, err))
        return false;
    if (S_ISDIR(info.st_mode) && !tree_walk(source, LONG_MAX, copy_entry, &copy, err))
        return false;
    return tree_remove(source, err);
}
