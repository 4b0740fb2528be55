/*
 * cellrun-init: the first program that bubblewrap runs in a sandbox. See bubblewrap.h.
 *
 *     cellrun-init COMMAND...
 *
 * Descriptor 0 is a socket to the gateway. The program writes a byte there to report that the
 * namespaces are ready, and Linux attaches the program's pid to that byte. It then waits for its
 * confinement, copies the skeleton over the root, and executes the command.
 */
#include "gateway/isolation/paths.h"
#include "support/confinement.h"
#include "support/log.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/sendfile.h>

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

static bool copy_entry(const char *source, const char *target, mode_t mode)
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

static int visit_skeleton_entry(const char *source, const struct stat *info, int type,
                                struct FTW *position)
{
    const char *target = source + strlen(SANDBOX_SKELETON_PATH);
    if (position->level == 0 || copy_entry(source, target, info->st_mode))
        return 0;
    log_line("cannot make %s: %s", target, strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Returns only on failure. */
static bool run(char **command, struct error *err)
{
    if (!system_write(STDIN_FILENO, span_of("\n")))
        return error_errno(err, "cannot reach the gateway");
    if (!confinement_apply(STDIN_FILENO, err))
        return false;
    if (nftw(SANDBOX_SKELETON_PATH, visit_skeleton_entry, 16, FTW_PHYS) < 0)
        return error_errno(err, "cannot read " SANDBOX_SKELETON_PATH);
    if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return error_errno(err, "cannot open /dev/null");
    execv(command[0], command);
    return error_errno(err, "cannot run %s", command[0]);
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc < 2)
        log_line("cellrun-init is a part of cellrun, and is not meant to be run by hand");
    else if (!run(argv + 1, &err))
        log_line("%s", err.text);
    return EXIT_FAILURE;
}
