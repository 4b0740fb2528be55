/*
 * cellrun-init: the first program that bubblewrap runs in a sandbox. See container.h.
 *
 *     cellrun-init [--restored] COMMAND...
 *
 * Descriptor 0 is a socket to the gateway. The program writes a byte there to report that the
 * namespaces are ready, and Linux attaches the program's pid to that byte. It then waits for its
 * confinement, copies the skeleton over the root, and executes the command.
 *
 * With --restored, the root has saved files by then. Only the venv's ties to the host's Python are
 * copied again, since that Python may have moved.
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

/* A failure is ignored, because the user's files must come back whatever was done to the venv. */
static int visit_venv_entry(const char *source, const struct stat *info, int type,
                            struct FTW *position)
{
    const char *target = source + strlen(SANDBOX_SKELETON_PATH);
    bool is_launcher = S_ISREG(info->st_mode) && system_is_within(target, SANDBOX_VENV_PATH "/bin");
    if (is_launcher && access(target, F_OK) == 0) /* pip may have replaced it */
        return 0;
    unlink(target);
    (void)!files_copy_entry(source, target, info->st_mode);
    return 0;
}

/* Returns only on failure. */
static bool run(char **arguments, struct error *err)
{
    bool is_restored = strcmp(arguments[0], "--restored") == 0;
    char **command = is_restored ? arguments + 1 : arguments;
    if (!system_write(STDIN_FILENO, span_of("\n")))
        return error_errno(err, "cannot reach the gateway");
    if (!confinement_apply(STDIN_FILENO, err))
        return false;
    if (is_restored)
        nftw(SANDBOX_SKELETON_PATH SANDBOX_VENV_PATH, visit_venv_entry, 16, FTW_PHYS);
    else if (nftw(SANDBOX_SKELETON_PATH, visit_skeleton_entry, 16, FTW_PHYS) < 0)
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
