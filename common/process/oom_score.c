#include "common/process/oom_score.h"

#include "support/scoped.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

bool oom_score_set(pid_t pid, enum oom_score score)
{
    char path[64] = "/proc/self/oom_score_adj";
    if (pid != 0)
        snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    char text[16];
    int size = snprintf(text, sizeof text, "%d", score);
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, (size_t)size) == size;
}
