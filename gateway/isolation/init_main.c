/*
 * cellrun-init: the first program that bubblewrap runs in a sandbox. See container.h.
 *
 *     cellrun-init COMMAND...
 *
 * Descriptor 0 is a socket to the gateway. The program writes a byte there to report that the
 * namespaces are ready, and Linux attaches the program's pid to that byte. It then waits for its
 * confinement, copies the skeleton over the root, and executes the command.
 */
#include "gateway/isolation/paths.h"
#include "support/confinement.h"
#include "support/files.h"
#include "support/log.h"
#include "support/system.h"

#include <fcntl.h>
#include <ftw.h>

static int visit_skeleton_entry(const char *source, const struct stat *info, int type,
                                struct FTW *position)
{
    const char *target = source + strlen(SANDBOX_SKELETON_PATH);
    if (position->level == 0 || files_copy_entry(source, target, info->st_mode))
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
