#include "common/process/cgroup_root.h"

#include "support/memory.h"
#include "support/system.h"

struct cgroup_root *cgroup_root_new(struct event_base *base, struct worker_pool *workers,
                                    const char *path)
{
    AUTO(buffer_free) struct buffer membership = {0};
    system_read_file("/proc/self/cgroup", SMALL_FILE_SIZE, &membership);
    struct cgroup_root *root = NEW(struct cgroup_root);
    root->base = base;
    root->workers = workers;
    root->parents = cgroup_find_parents(path, buffer_text(&membership));
    return root;
}

void cgroup_root_free(struct cgroup_root *root)
{
    while (root->limiter_count > 0)
        event_base_loop(root->base, EVLOOP_ONCE);
    cgroup_parents_free(&root->parents);
    free(root);
}

bool cgroup_root_has_controller(const struct cgroup_root *root, enum controller controller)
{
    return root->parents.paths[controller] != NULL;
}

static void remove_all_with_retries(const char *parent, pid_t server)
{
    for (int attempt = 0; attempt < CGROUP_REMOVE_ATTEMPTS; attempt++) {
        if (cgroup_remove_all(parent, server))
            return;
        usleep(CGROUP_REMOVE_RETRY_MS * 1000);
    }
}

void cgroup_root_remove_leftovers(const struct cgroup_root *root, pid_t server)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (root->parents.paths[i] != NULL)
            remove_all_with_retries(root->parents.paths[i], server);
}
