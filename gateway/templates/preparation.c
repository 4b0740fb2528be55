#include "gateway/templates/preparation.h"

#include "gateway/templates/mounts.h"
#include "gateway/templates/sizes.h"
#include "support/log.h"

/*
 * Removes from the templates the limits whose cgroup controllers the host lacks, and warns of them.
 * A memory limit stays, since without a cgroup it still applies to each process separately.
 */
static void drop_unenforceable_limits(struct templates *templates, const struct cgroup_root *root)
{
    bool weakens_memory = false;
    bool drops_processes = false;
    bool drops_cpus = false;
    for (size_t i = 0; i < templates->count; i++) {
        struct limits *limits = &templates->items[i].limits;
        if (limits->memory_mb > 0 && !cgroup_root_has_controller(root, CONTROLLER_MEMORY))
            weakens_memory = true;
        if (limits->processes > 0 && !cgroup_root_has_controller(root, CONTROLLER_PIDS)) {
            drops_processes = true;
            limits->processes = 0;
        }
        if (limits->cpus > 0 && !cgroup_root_has_controller(root, CONTROLLER_CPU)) {
            drops_cpus = true;
            limits->cpus = 0;
        }
    }
    if (weakens_memory || drops_processes || drops_cpus)
        log_line("warning: without a writable cgroup%s%s%s. %s",
                 weakens_memory ? ", memory is limited for each process on its own" : "",
                 drops_processes ? ", the number of processes is not limited" : "",
                 drops_cpus ? ", processor time is not limited" : "", cgroup_root_advice(root));
}

static void fit_disk_in_memory(struct sandbox_template *template)
{
    int memory_mb = template->limits.memory_mb;
    int most_mb = sizes_max_tmpfs_mb(memory_mb);
    if (memory_mb == 0 || template->disk_mb <= most_mb)
        return;
    log_line("warning: files count as memory, so the disk of \"%s\" is %d MiB rather than %d",
             template->names.items[0], most_mb, template->disk_mb);
    template->disk_mb = most_mb;
}

/* Whoever chooses gVisor expects hostile code, so a limit that would not hold is an error there. */
static bool check_for_gvisor(const struct sandbox_template *template,
                             const struct cgroup_root *root, struct error *err)
{
    struct limits limits = template->limits;
    if ((limits.memory_mb > 0 && !cgroup_root_has_controller(root, CONTROLLER_MEMORY)) ||
        (limits.processes > 0 && !cgroup_root_has_controller(root, CONTROLLER_PIDS)) ||
        (limits.cpus > 0 && !cgroup_root_has_controller(root, CONTROLLER_CPU)))
        return error_set(err, ERROR_UNSUPPORTED,
                         "under gVisor, its limits need a writable cgroup, or must be 0. %s",
                         cgroup_root_advice(root));
    if (template->image == NULL)
        log_line(
            "warning: the template \"%s\" has no image, so its sandboxes do not run under gVisor",
            template->names.items[0]);
    return true;
}

static bool prepare(struct sandbox_template *template, struct catalog *catalog, const char *node,
                    struct error *err)
{
    struct host *host = catalog->planner->host;
    if (planner_uses_gvisor(catalog->planner) &&
        !check_for_gvisor(template, host->cgroup_root, err))
        return false;
    if (template->image != NULL)
        return catalog_prepare_image(catalog, template, err);
    if (template->has_files_on_disk && !planner_check_disks(catalog->planner, err))
        return false;
    if (!template->has_files_on_disk &&
        cgroup_root_has_controller(host->cgroup_root, CONTROLLER_MEMORY))
        fit_disk_in_memory(template);
    return mounts_prepare(host, template, node, err);
}

bool preparation_run(struct templates *templates, struct catalog *catalog, const char *node,
                     const struct list *secret_paths, struct error *err)
{
    for (size_t i = 0; i < templates->count; i++) {
        struct sandbox_template *template = &templates->items[i];
        if (!prepare(template, catalog, node, err))
            return error_wrap(err, "the template \"%s\"", template->names.items[0]);
        list_add_all(&template->hidden_files, secret_paths);
    }
    drop_unenforceable_limits(templates, catalog->planner->host->cgroup_root);
    return true;
}
