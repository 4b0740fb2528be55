#include "common/process/cgroup_owner.h"

#include "common/process/cgroup.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>

/* A name is NAME_PREFIX, a label, OWNER_PREFIX and the owner's id in hex. */
#define NAME_PREFIX "cellrun-"
#define OWNER_PREFIX "-lock-"

/* Far longer than it takes from making a cgroup to moving a process into it. */
#define SETTLED_AFTER_NS (60 * 1000000000LL)

uint64_t cgroup_owner_new_id(void)
{
    uint64_t bits = (uint64_t)system_unix_ns();
    TEMP_FAILURE_RETRY(getrandom(&bits, sizeof bits, 0));
    return (bits >> 2) + 1; /* a valid offset, and not 0 */
}

static struct flock byte_of(uint64_t owner, short type)
{
    return (struct flock){.l_type = type, .l_start = (off_t)owner, .l_len = 1};
}

int cgroup_owner_lock(uint64_t owner, const char *parent)
{
    AUTO(closep) int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct flock lock = byte_of(owner, F_RDLCK); /* a directory cannot be opened for writing */
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return -1;
    return take_fd(&fd);
}

char *cgroup_owner_name(uint64_t owner, const char *label)
{
    return text_format(NAME_PREFIX "%s" OWNER_PREFIX "%" PRIx64, label, owner);
}

/* Returns the owner's id in a cgroup's name, or 0 if the name has none. */
static uint64_t owner_of(const char *name)
{
    const char *owner = strstr(name, OWNER_PREFIX);
    if (!text_starts_with(name, NAME_PREFIX) || owner == NULL)
        return 0;
    return strtoull(owner + strlen(OWNER_PREFIX), NULL, 16);
}

/*
 * Judges a cgroup of a cellrun that takes no lock, and names its cgroups cellrun-PID-SERIAL-TIME.
 * The pid may be of another namespace, and so by chance that of a live process in ours. But such a
 * cellrun keeps no cgroup empty for long, so an old one may be removed whatever its pid.
 */
static bool is_abandoned_without_lock(const char *name)
{
    if (!text_starts_with(name, NAME_PREFIX))
        return false;
    pid_t pid = (pid_t)strtol(name + strlen(NAME_PREFIX), NULL, 10);
    if (pid <= 0)
        return false;
    if (kill(pid, 0) < 0 && errno == ESRCH)
        return true;
    long long made_unix_ns = strtoll(strrchr(name, '-') + 1, NULL, 16);
    return made_unix_ns < system_unix_ns() - SETTLED_AFTER_NS;
}

static bool is_abandoned(int parent_fd, const char *name)
{
    uint64_t owner = owner_of(name);
    if (owner == 0)
        return is_abandoned_without_lock(name);
    struct flock lock = byte_of(owner, F_WRLCK);
    return fcntl(parent_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void cgroup_owner_remove_abandoned(const char *parent)
{
    DIR *directory = opendir(parent);
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (is_abandoned(dirfd(directory), entry->d_name))
            unlinkat(dirfd(directory), entry->d_name, AT_REMOVEDIR);
    closedir(directory);
}

bool cgroup_owner_remove_all(uint64_t owner, const char *parent)
{
    DIR *directory = opendir(parent);
    if (directory == NULL)
        return true;
    bool are_gone = true;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        AUTO(freep) char *path = text_format("%s/%s", parent, entry->d_name);
        if (owner_of(entry->d_name) == owner && !cgroup_remove(path))
            are_gone = false;
    }
    closedir(directory);
    return are_gone;
}
