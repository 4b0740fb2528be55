#include "kernels/runtime/descriptors.h"

#include "support/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

static size_t count_of(const struct descriptor_set *set)
{
    return set->fds.size / sizeof(int);
}

static int item_of(const struct descriptor_set *set, size_t index)
{
    int fd;
    memcpy(&fd, set->fds.data + index * sizeof fd, sizeof fd);
    return fd;
}

static bool contains(const struct descriptor_set *set, int fd)
{
    for (size_t i = 0; i < count_of(set); i++)
        if (item_of(set, i) == fd)
            return true;
    return false;
}

struct descriptor_set descriptors_since(const struct descriptor_set *before)
{
    struct descriptor_set set = {0};
    DIR *directory = opendir("/proc/self/fd");
    if (directory == NULL)
        return set;
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(directory) && !contains(before, fd))
            buffer_add(&set.fds, &fd, sizeof fd);
    }
    closedir(directory);
    return set;
}

struct descriptor_set descriptors_list(void)
{
    return descriptors_since(&(struct descriptor_set){0});
}

void descriptors_free(struct descriptor_set *set)
{
    buffer_free(&set->fds);
}

struct address {
    struct sockaddr_storage bytes;
    socklen_t size; /* 0 for what is no socket, or has no name */
};

static struct address address_of(int fd)
{
    struct address address = {.size = sizeof address.bytes};
    if (getsockname(fd, (struct sockaddr *)&address.bytes, &address.size) < 0 ||
        address.size <= sizeof(sa_family_t))
        address.size = 0;
    return address;
}

/* ZeroMQ does not tell which connections are its own, but each has its listener's address. */
static bool was_accepted_by(const struct descriptor_set *ours, int fd)
{
    struct address address = address_of(fd);
    for (size_t i = 0; address.size > 0 && i < count_of(ours); i++) {
        struct address listener = address_of(item_of(ours, i));
        if (listener.size == address.size && !memcmp(&listener.bytes, &address.bytes, address.size))
            return true;
    }
    return false;
}

/* Opening the link in /proc makes a new open file, even of one that has been deleted. */
static int reopen(int fd, int flags)
{
    AUTO(freep) char *link = text_format("/proc/self/fd/%d", fd);
    int copy = open(link, (flags & ~O_NOFOLLOW) | O_CLOEXEC);
    if (copy >= 0)
        lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
    return copy;
}

static void detach(int fd, int dead_fd)
{
    struct stat info;
    int flags = fcntl(fd, F_GETFL);
    if (fstat(fd, &info) < 0 || (flags & O_PATH) != 0 || (S_ISCHR(info.st_mode) && !isatty(fd)))
        return;

    bool is_file = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
    AUTO(closep) int copy = is_file && (flags & O_ACCMODE) == O_RDONLY ? reopen(fd, flags) : -1;
    dup3(copy >= 0 ? copy : dead_fd, fd, (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
}

void descriptors_detach(const struct descriptor_set *ours, int except_fd)
{
    AUTO(descriptors_free) struct descriptor_set others = descriptors_since(ours);
    AUTO(closep) int dead_fd = open("/dev/null", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < count_of(&others); i++) {
        int fd = item_of(&others, i);
        if (was_accepted_by(ours, fd))
            close(fd);
        else if (fd != except_fd)
            detach(fd, dead_fd);
    }
    for (size_t i = 0; i < count_of(ours); i++)
        close(item_of(ours, i));
}
