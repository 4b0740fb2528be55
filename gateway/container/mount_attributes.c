#include "gateway/container/mount_attributes.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Older versions of glibc lack these, which Linux has under longer names. */
struct attributes {
    uint64_t to_set;
    uint64_t to_clear;
    uint64_t propagation;
    uint64_t namespace_fd;
};

enum {
    ATTRIBUTE_READ_ONLY = 0x1,
    ATTRIBUTE_NO_SETUID = 0x2,
    ATTRIBUTE_ID_MAP = 0x100000,
    SETATTR_RECURSIVE = 0x8000,
    TREE_CLONE = 0x1,
    MOVE_FROM_EMPTY_PATH = 0x4,
};

bool mount_make_read_only(const char *path)
{
    const struct attributes wanted = {.to_set = ATTRIBUTE_READ_ONLY | ATTRIBUTE_NO_SETUID};
    return syscall(SYS_mount_setattr, AT_FDCWD, path, SETATTR_RECURSIVE, &wanted, sizeof wanted) ==
           0;
}

bool mount_with_id_map(const char *source, const char *target, int namespace_fd)
{
    const struct attributes wanted = {.to_set = ATTRIBUTE_ID_MAP,
                                      .namespace_fd = (uint64_t)namespace_fd};
    AUTO(closep) int fd = (int)syscall(SYS_open_tree, AT_FDCWD, source, TREE_CLONE | O_CLOEXEC);
    return fd >= 0 &&
           syscall(SYS_mount_setattr, fd, "", AT_EMPTY_PATH, &wanted, sizeof wanted) == 0 &&
           syscall(SYS_move_mount, fd, "", AT_FDCWD, target, MOVE_FROM_EMPTY_PATH) == 0;
}
