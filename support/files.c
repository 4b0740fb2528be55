#include "support/files.h"

#include "support/memory.h"
#include "support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

bool files_make_directories(const char *path)
{
    AUTO(freep) char *copy = text_format("%s/", path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if (mkdir(copy, 0755) < 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return system_can_enter(path);
}

bool files_write(const char *path, struct span bytes, mode_t mode)
{
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    return fd >= 0 && system_write(fd, bytes);
}

static bool copy_file(const char *source, const char *target, mode_t mode)
{
    AUTO(closep) int source_fd = open(source, O_RDONLY | O_CLOEXEC);
    if (source_fd < 0)
        return false;
    AUTO(closep) int target_fd = open(target, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (target_fd < 0)
        return false;
    ssize_t size;
    while ((size = sendfile(target_fd, source_fd, NULL, INT_MAX)) > 0)
        continue;
    return size == 0;
}

static bool copy_link(const char *source, const char *target)
{
    char destination[PATH_MAX] = "";
    if (readlink(source, destination, sizeof destination - 1) < 0)
        return false;
    return symlink(destination, target) == 0;
}

bool files_copy_entry(const char *source, const char *target, mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFDIR:
        return mkdir(target, mode & ACCESSPERMS) == 0 || errno == EEXIST;
    case S_IFREG:
        return copy_file(source, target, mode & ACCESSPERMS);
    case S_IFLNK:
        return copy_link(source, target);
    default:
        return mknod(target, mode, 0) == 0;
    }
}
