#include "common/process/cgroup_root.h"

#include "common/process/cgroup_owner.h"
#include "common/process/cgroup_v2.h"
#include "support/memory.h"
#include "support/system.h"

/* Returns true if the controller has a parent, and no earlier controller has the same one. */
static bool has_distinct_parent(const struct cgroup_root *root, enum controller controller)
{
    char *const *paths = root->parents.paths;
    if (paths[controller] == NULL)
        return false;
    for (enum controller earlier = 0; earlier < controller; earlier++)
        if (paths[earlier] != NULL && strcmp(paths[earlier], paths[controller]) == 0)
            return false;
    return true;
}

struct cgroup_root *cgroup_root_new(struct event_base *base, struct worker_pool *workers,
                                    const char *path)
{
    AUTO(buffer_free) struct buffer membership = {0};
    system_read_file("/proc/self/cgroup", SMALL_FILE_SIZE, &membership);
    struct cgroup_root *root = NEW(struct cgroup_root);
    root->base = base;
    root->workers = workers;
    root->parents = cgroup_find_parents(path, buffer_text(&membership));
    root->owner = cgroup_owner_new_id();
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        const char *parent = root->parents.paths[controller];
        root->lock_fds[controller] = -1;
        if (!has_distinct_parent(root, controller))
            continue;
        root->lock_fds[controller] = cgroup_owner_lock(root->owner, parent);
        cgroup_owner_remove_abandoned(parent);
    }
    if (root->parents.is_v2 && cgroup_root_has_controller(root, CONTROLLER_MEMORY)) {
        AUTO(freep) char *name = cgroup_owner_name(root->owner, "pin");
        root->pin = text_format("%s/%s", root->parents.paths[CONTROLLER_MEMORY], name);
        cgroup_v2_pin_controllers(root->pin);
    }
    return root;
}

void cgroup_root_free(struct cgroup_root *root)
{
    while (root->limiter_count > 0)
        event_base_loop(root->base, EVLOOP_ONCE);
    if (root->pin != NULL)
        cgroup_remove(root->pin);
    free(root->pin);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        closep(&root->lock_fds[i]);
    cgroup_parents_free(&root->parents);
    free(root);
}

bool cgroup_root_has_controller(const struct cgroup_root *root, enum controller controller)
{
    return root->parents.paths[controller] != NULL;
}

const char *cgroup_root_advice(const struct cgroup_root *root)
{
    return cgroup_parents_advice(&root->parents);
}

static void remove_all_with_retries(uint64_t owner, const char *parent)
{
    for (int attempt = 0; attempt < CGROUP_REMOVE_ATTEMPTS; attempt++) {
        if (cgroup_owner_remove_all(owner, parent))
            return;
        usleep(CGROUP_REMOVE_RETRY_MS * 1000);
    }
}

void cgroup_root_remove_leftovers(const struct cgroup_root *root)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (root->parents.paths[i] != NULL)
            remove_all_with_retries(root->owner, root->parents.paths[i]);
}
