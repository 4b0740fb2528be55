#include "gateway/sandboxes/kind.h"

#include <sys/param.h>

enum {
    RESERVED_MEMORY_MB = 128, /* for a sandbox's server, its fork server and one kernel */

    /* Without a cgroup, the limit counts memory that is only reserved, as numpy does a lot. */
    MIN_MEMORY_WITHOUT_CGROUP_MB = 512,
    BYTES_PER_MIB = 1024 * 1024,
};

struct sandbox_kind sandbox_kind_of_template(const struct sandbox_template *template)
{
    return (struct sandbox_kind){
        .template = template, .limits = template->limits, .disk_mb = template->disk_mb};
}

struct sandbox_kind sandbox_kind_of_spec(const struct sandbox_spec *spec,
                                         const struct cgroup_root *cgroups)
{
    struct sandbox_kind kind = sandbox_kind_of_template(spec->template);
    kind.is_offline = spec->is_offline;
    bool has_cgroup = cgroup_root_has_controller(cgroups, CONTROLLER_MEMORY);
    int least_mb = has_cgroup ? RESERVED_MEMORY_MB : MIN_MEMORY_WITHOUT_CGROUP_MB;
    int memory_mb = MAX(spec->memory_mb, least_mb);
    if (spec->memory_mb > 0 && memory_mb < sandbox_kind_memory_mb(&kind)) {
        kind.limits.memory_mb = memory_mb;
        kind.disk_mb = MIN(kind.disk_mb, sandbox_kind_max_disk_mb(memory_mb));
    }
    if (spec->cpu_count > 0 && spec->cpu_count < sandbox_kind_cpu_count(&kind) &&
        cgroup_root_has_controller(cgroups, CONTROLLER_CPU))
        kind.limits.cpus = spec->cpu_count;
    return kind;
}

/* The other fields follow from these four. */
bool sandbox_kind_equals(const struct sandbox_kind *a, const struct sandbox_kind *b)
{
    return a->template == b->template && a->limits.memory_mb == b->limits.memory_mb &&
           a->limits.cpus == b->limits.cpus && a->is_offline == b->is_offline;
}

int sandbox_kind_cpu_count(const struct sandbox_kind *kind)
{
    double cpus = kind->limits.cpus;
    return cpus > 0 ? (int)(cpus + 0.999) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

long long sandbox_kind_memory_mb(const struct sandbox_kind *kind)
{
    int limit = kind->limits.memory_mb;
    return limit > 0 ? limit : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / BYTES_PER_MIB;
}

int sandbox_kind_max_disk_mb(int memory_mb)
{
    return memory_mb - MIN(RESERVED_MEMORY_MB, memory_mb / 2);
}
