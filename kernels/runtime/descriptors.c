#include "kernels/runtime/descriptors.h"

#include "support/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

static size_t set_count(const struct descriptor_set *set)
{
    return set->fds.size / sizeof(int);
}

static int set_item(const struct descriptor_set *set, size_t index)
{
    int fd;
    memcpy(&fd, set->fds.data + index * sizeof fd, sizeof fd);
    return fd;
}

static bool set_contains(const struct descriptor_set *set, int fd)
{
    for (size_t i = 0; i < set_count(set); i++)
        if (set_item(set, i) == fd)
            return true;
    return false;
}

struct descriptor_set descriptors_list_except(const struct descriptor_set *excluded)
{
    struct descriptor_set set = {0};
    DIR *directory = opendir("/proc/self/fd");
    if (directory == NULL)
        return set;
    for (struct dirent *entry = readdir(directory); entry != NULL; entry = readdir(directory)) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(directory) && !set_contains(excluded, fd))
            buffer_add(&set.fds, &fd, sizeof fd);
    }
    closedir(directory);
    return set;
}

struct descriptor_set descriptors_list(void)
{
    return descriptors_list_except(&(struct descriptor_set){0});
}

void descriptors_free(struct descriptor_set *set)
{
    buffer_free(&set->fds);
}

struct address {
    struct sockaddr_storage bytes;
    socklen_t size; /* 0 if the descriptor is not a socket, or the socket is unnamed */
};

static struct address local_address(int fd)
{
    struct address address = {.size = sizeof address.bytes};
    if (getsockname(fd, (struct sockaddr *)&address.bytes, &address.size) < 0 ||
        address.size <= sizeof(sa_family_t))
        address.size = 0;
    return address;
}

/*
 * Returns true if `fd` is a connection that one of the runtime's listeners accepted. ZeroMQ does
 * not list its connections, but an accepted socket has the same local address as its listener.
 */
static bool was_accepted_by(const struct descriptor_set *runtime_fds, int fd)
{
    struct address address = local_address(fd);
    if (address.size == 0)
        return false;
    for (size_t i = 0; i < set_count(runtime_fds); i++) {
        struct address listener = local_address(set_item(runtime_fds, i));
        if (listener.size == address.size &&
            memcmp(&listener.bytes, &address.bytes, address.size) == 0)
            return true;
    }
    return false;
}

/*
 * Returns a new open file description for the same file as `fd`, at the same offset, or -1. Going
 * through /proc works even if the file has been deleted.
 */
static int reopen(int fd, int flags)
{
    AUTO(freep) char *link = text_format("/proc/self/fd/%d", fd);
    int copy = open(link, (flags & ~O_NOFOLLOW) | O_CLOEXEC);
    if (copy >= 0)
        lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
    return copy;
}

/* Replaces one of the user's descriptors by a reopened file or by unusable_fd; see the header. */
static void detach(int fd, int unusable_fd)
{
    struct stat info;
    int flags = fcntl(fd, F_GETFL);
    if (fstat(fd, &info) < 0 || (flags & O_PATH) != 0)
        return;
    if (S_ISCHR(info.st_mode) && !isatty(fd))
        return;

    bool is_file = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
    AUTO(closep) int reopened_fd = -1;
    if (is_file && (flags & O_ACCMODE) == O_RDONLY)
        reopened_fd = reopen(fd, flags);
    int replacement_fd = reopened_fd >= 0 ? reopened_fd : unusable_fd;
    bool closes_on_exec = (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0;
    dup3(replacement_fd, fd, closes_on_exec ? O_CLOEXEC : 0);
}

void descriptors_detach(const struct descriptor_set *runtime_fds, int keep_fd)
{
    AUTO(descriptors_free) struct descriptor_set others = descriptors_list_except(runtime_fds);

    /* Reading or writing an O_PATH descriptor fails with EBADF. */
    AUTO(closep) int unusable_fd = open("/dev/null", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < set_count(&others); i++) {
        int fd = set_item(&others, i);
        if (was_accepted_by(runtime_fds, fd))
            close(fd);
        else if (fd != keep_fd)
            detach(fd, unusable_fd);
    }
    for (size_t i = 0; i < set_count(runtime_fds); i++)
        close(set_item(runtime_fds, i));
}
