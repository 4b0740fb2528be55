#include "gateway/container/loop_device.h"

#include "common/process/spawn.h"
#include "gateway/isolation/prerequisites.h"
#include "support/memory.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

/* Linux's headers have these two only since 6.4, under other names. */
#define EXT4_SHUTDOWN _IOR('X', 125, uint32_t)
enum {
    SHUTDOWN_WITHOUT_FLUSH = 2
};

/*
 * The options leave out all that only helps after a crash, and so make this take a few
 * milliseconds.
 */
static bool make_file_system(int file_fd, struct error *err)
{
    AUTO(freep) char *mkfs = prerequisites_find_program("mkfs.ext4");
    AUTO(list_free) struct list argv = {0};
    LIST_ADD(&argv, mkfs != NULL ? mkfs : "mkfs.ext4", "-qF", "-m0", "-b4096", "-i8192", "-I256");
    LIST_ADD(&argv, "-O^has_journal,^resize_inode,sparse_super2");
    LIST_ADD(&argv, "-Elazy_itable_init=1,nodiscard,num_backup_sb=0", "/proc/self/fd/3");
    return spawn_plan_and_wait((struct spawn_plan){.argv = argv.items, .more_fds = {file_fd}}, NULL,
                               err);
}

/*
 * Sets *path, which the caller frees. The device stays attached while *device_fd or a mount is
 * open.
 */
static bool attach(int file_fd, char **path, int *device_fd, struct error *err)
{
    AUTO(closep) int control_fd = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    const struct loop_config config = {.fd = (uint32_t)file_fd,
                                       .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    for (;;) {
        int number = ioctl(control_fd, LOOP_CTL_GET_FREE);
        if (number < 0)
            return error_errno(err, "cannot get a loop device");
        free(*path);
        *path = text_format("/dev/loop%d", number);
        *device_fd = open(*path, O_RDWR | O_CLOEXEC);
        if (*device_fd >= 0 && ioctl(*device_fd, LOOP_CONFIGURE, &config) == 0)
            return true;
        if (errno != EBUSY) /* EBUSY: another process has just taken that device */
            return error_errno(err, "cannot use %s", *path);
        closep(device_fd);
    }
}

bool loop_device_mount(const char *directory, int size_mb, const char *target, struct error *err)
{
    AUTO(closep) int file_fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file_fd < 0 || ftruncate(file_fd, (off_t)size_mb << 20) < 0)
        return error_errno(err, "cannot make a sandbox's disk in %s", directory);
    AUTO(freep) char *device = NULL;
    AUTO(closep) int device_fd = -1;
    if (!make_file_system(file_fd, err) || !attach(file_fd, &device, &device_fd, err))
        return false;
    if (mount(device, target, "ext4", MS_NODEV,
              "noinit_itable,nobarrier,no_prefetch_block_bitmaps") < 0)
        return error_errno(err, "cannot mount a sandbox's disk");
    return true;
}

void loop_device_abandon(const char *path)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ioctl(fd, EXT4_SHUTDOWN, &(uint32_t){SHUTDOWN_WITHOUT_FLUSH});
}
