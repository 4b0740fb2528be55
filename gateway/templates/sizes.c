#include "gateway/templates/sizes.h"

#include <sys/param.h>

enum {
    RESERVED_MEMORY_MB = 128, /* for a sandbox's server, its fork server and one kernel */

    /* Without a cgroup, the limit counts memory that is only reserved, as numpy does a lot. */
    MIN_MEMORY_WITHOUT_CGROUP_MB = 512,
    TMPFS_MB_WITHOUT_MEMORY_LIMIT = 1024,
    BYTES_PER_MIB = 1024 * 1024,
};

int sizes_cpu_count(struct limits limits)
{
    return limits.cpus > 0 ? (int)(limits.cpus + 0.999) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

long long sizes_memory_mb(struct limits limits)
{
    if (limits.memory_mb > 0)
        return limits.memory_mb;
    return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / BYTES_PER_MIB;
}

struct limits sizes_lower(struct limits limits, int memory_mb, int cpu_count,
                          const struct cgroup_root *cgroups)
{
    bool has_cgroup = cgroup_root_has_controller(cgroups, CONTROLLER_MEMORY);
    int wanted_mb = MAX(memory_mb, has_cgroup ? RESERVED_MEMORY_MB : MIN_MEMORY_WITHOUT_CGROUP_MB);
    if (memory_mb > 0 && wanted_mb < sizes_memory_mb(limits))
        limits.memory_mb = wanted_mb;
    if (cpu_count > 0 && cpu_count < sizes_cpu_count(limits) &&
        cgroup_root_has_controller(cgroups, CONTROLLER_CPU))
        limits.cpus = cpu_count;
    return limits;
}

int sizes_usual_tmpfs_mb(struct limits limits)
{
    return limits.memory_mb > 0 ? (limits.memory_mb + 1) / 2 : TMPFS_MB_WITHOUT_MEMORY_LIMIT;
}

int sizes_max_tmpfs_mb(int memory_mb)
{
    return memory_mb - MIN(RESERVED_MEMORY_MB, memory_mb / 2);
}
