#include "gateway/isolation/inotify_share.h"

#include "support/memory.h"
#include "support/scoped.h"
#include "support/system.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

/* An equal share can be too small to watch one project, so a share is raised towards these. */
enum {
    USEFUL_INSTANCES = 4,
    USEFUL_WATCHES = 8192,
};

/* Returns a sandbox's share of the limit in the file `path`, or 0 if there is no such file. */
static long divide_limit(const char *path, int max_sandboxes, long useful)
{
    AUTO(buffer_free) struct buffer text = {0};
    if (!system_read_file(path, SMALL_FILE_SIZE, &text))
        return 0;
    long total = strtol(buffer_text(&text), NULL, 10);

    /* One share is left for the other programs of the sandboxes' user. */
    long equal = total / (max_sandboxes + 1L);
    long least = useful < total / 8 ? useful : total / 8 + 1;
    return equal > least ? equal : least;
}

struct inotify_share inotify_share_of_host(int max_sandboxes)
{
    return (struct inotify_share){
        .instances = divide_limit("/proc/sys/fs/inotify/max_user_instances", max_sandboxes,
                                  USEFUL_INSTANCES),
        .watches =
            divide_limit("/proc/sys/fs/inotify/max_user_watches", max_sandboxes, USEFUL_WATCHES),
    };
}

/* Runs in a child after vfork, so it must not allocate. Sets errno on failure. */
static bool write_limit(const char *path, const char *limit)
{
    if (strcmp(limit, "0") == 0)
        return true;
    AUTO(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && system_write(fd, span_of(limit));
}

/* Returns 0, or the errno of a failure. A process with threads cannot enter a user namespace. */
static int write_limits_in_child(int namespace_fd, const char *instances, const char *watches)
{
    BLOCK_SIGNALS();
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0) {
        /* NOLINTBEGIN(clang-analyzer-unix.Vfork) */
        bool is_written = setns(namespace_fd, CLONE_NEWUSER) == 0 &&
                          write_limit("/proc/sys/user/max_inotify_instances", instances) &&
                          write_limit("/proc/sys/user/max_inotify_watches", watches);
        _exit(is_written ? 0 : errno);
        /* NOLINTEND(clang-analyzer-unix.Vfork) */
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

bool inotify_share_apply(struct inotify_share share, int namespace_fd, struct error *err)
{
    AUTO(freep) char *instances = text_format("%ld", share.instances);
    AUTO(freep) char *watches = text_format("%ld", share.watches);
    errno = write_limits_in_child(namespace_fd, instances, watches);
    if (errno != 0)
        return error_errno(err, "cannot limit the sandbox's use of inotify");
    return true;
}
