#include "gateway/storage/file_tree.h"

#include "common/process/spawn.h"

enum {
    REMOVE_ATTEMPTS = 10, /* a process that is being killed may still add files */
    REMOVE_RETRY_US = 100000,
};

bool file_tree_remove(const char *path, int namespace_fd, struct error *err)
{
    const struct spawn_plan plan = {
        .argv = (char *[]){"rm", "-rf", "--one-file-system", "--", (char *)path, NULL},
        .user_namespace_fd = namespace_fd,
    };
    for (int attempt = 1; !spawn_plan_and_wait(plan, NULL, err); attempt++) {
        if (attempt == REMOVE_ATTEMPTS)
            return false;
        usleep(REMOVE_RETRY_US);
    }
    return true;
}

long long file_tree_size_bytes(const char *path, int namespace_fd)
{
    const struct spawn_plan plan = {
        .argv = (char *[]){"du", "-skx", "--", (char *)path, NULL},
        .user_namespace_fd = namespace_fd,
    };
    AUTO(buffer_free) struct buffer output = {0};
    struct error ignored;
    if (!spawn_plan_and_wait(plan, &output, &ignored) && output.size == 0)
        return 0;
    return strtoll(buffer_text(&output), NULL, 10) * 1024;
}
