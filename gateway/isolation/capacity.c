#include "gateway/isolation/capacity.h"

#include "support/system.h"

#include <sys/param.h>
#include <sys/resource.h>

enum {
    MIN_CAPACITY = 128,
    BYTES_PER_SANDBOX = 16 * 1024 * 1024, /* when idle, with what Linux itself keeps for it */
    DESCRIPTORS_PER_SANDBOX = 8,          /* with one client's connection */
};

static long long usable_memory(const struct cgroup_root *cgroups)
{
    long long bytes = (long long)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const char *cgroup = cgroups->parents.paths[CONTROLLER_MEMORY];
    long long limit = cgroup != NULL ? cgroup_memory_limit(cgroup, cgroups->parents.is_v2) : 0;
    return limit > 0 ? MIN(bytes, limit) : bytes;
}

int capacity_of_host(const struct cgroup_root *cgroups)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    long long by_memory = usable_memory(cgroups) / BYTES_PER_SANDBOX;
    long long by_descriptors = (long long)(descriptors.rlim_max / DESCRIPTORS_PER_SANDBOX);
    return (int)MAX(MIN(by_memory, by_descriptors), MIN_CAPACITY);
}

bool capacity_is_memory_short(const struct cgroup_root *cgroups)
{
    AUTO(buffer_free) struct buffer text = {0};
    system_read_file("/proc/meminfo", SMALL_FILE_SIZE, &text);
    if (system_labelled_number(buffer_text(&text), "MemAvailable:") <
        system_labelled_number(buffer_text(&text), "MemTotal:") / 10)
        return true;

    /* A container's own cgroup is usually read-only, and so no parent for ours. */
    const struct cgroup_parents *parents = &cgroups->parents;
    const char *writable = parents->paths[CONTROLLER_MEMORY];
    const char *cgroup = writable != NULL ? writable : parents->own_memory;
    long long limit = cgroup != NULL ? cgroup_memory_limit(cgroup, parents->is_v2) : 0;
    return limit > 0 && cgroup_memory_needed(cgroup, parents->is_v2) > limit - limit / 10;
}
