#include "common/process/oom_launcher.h"

#include "common/process/oom_score.h"
#include "support/log.h"
#include "support/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* The places in the launcher's arguments. */
enum {
    ARG_LAUNCHER,
    ARG_OPTION,
    ARG_PROGRAM_PATH,
    ARG_PROGRAM_ARGV,
};

char **oom_launcher_new_argv(const char *launcher_path, char *const *argv)
{
    size_t count = 0;
    while (argv[count] != NULL)
        count++;
    char **launcher_argv = memory_check(calloc(ARG_PROGRAM_ARGV + count + 1, sizeof(char *)));
    launcher_argv[ARG_LAUNCHER] = (char *)launcher_path;
    launcher_argv[ARG_OPTION] = (char *)OOM_LAUNCHER_OPTION;
    for (size_t i = 0; i < count; i++)
        launcher_argv[ARG_PROGRAM_ARGV + i] = argv[i];
    return launcher_argv;
}

void oom_launcher_execute(char **launcher_argv, const char *path, char *const *environment)
{
    /* Fail here as execve would, because the launcher can only print its errors. */
    struct stat info;
    if (access(path, X_OK) < 0 || stat(path, &info) < 0)
        return;
    if (!S_ISREG(info.st_mode)) {
        errno = EACCES;
        return;
    }
    launcher_argv[ARG_PROGRAM_PATH] = (char *)path;
    execve(launcher_argv[ARG_LAUNCHER], launcher_argv, environment);
}

int oom_launcher_main(char **launcher_argv)
{
    oom_score_set(0, OOM_SCORE_USER_CODE);
    execvp(launcher_argv[ARG_PROGRAM_PATH], launcher_argv + ARG_PROGRAM_ARGV);
    log_line("cannot run %s: %s", launcher_argv[ARG_PROGRAM_ARGV], strerror(errno));
    return 127;
}
