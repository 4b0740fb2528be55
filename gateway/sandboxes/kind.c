#include "gateway/sandboxes/kind.h"

#include "gateway/templates/sizes.h"

#include <sys/param.h>

struct sandbox_kind sandbox_kind_of_template(const struct sandbox_template *template)
{
    return (struct sandbox_kind){
        .template = template, .limits = template->limits, .disk_mb = template->disk_mb};
}

struct sandbox_kind sandbox_kind_of_spec(const struct sandbox_spec *spec,
                                         const struct cgroup_root *cgroups)
{
    struct sandbox_kind kind = sandbox_kind_of_template(spec->template);
    kind.is_offline = sandbox_spec_needs_no_network(spec);
    kind.limits = sizes_lower(kind.limits, spec->memory_mb, spec->cpu_count, cgroups);
    if (kind.limits.memory_mb != spec->template->limits.memory_mb &&
        !spec->template->has_files_on_disk)
        kind.disk_mb = MIN(kind.disk_mb, sizes_max_tmpfs_mb(kind.limits.memory_mb));
    return kind;
}

/* The other fields follow from these five. */
bool sandbox_kind_equals(const struct sandbox_kind *a, const struct sandbox_kind *b)
{
    return a->template == b->template && a->limits.memory_mb == b->limits.memory_mb &&
           a->limits.cpus == b->limits.cpus && a->is_offline == b->is_offline &&
           a->request_number == b->request_number;
}
