#include "gateway/isolation/sandbox_memory.h"

#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/queue.h>
#include <sys/stat.h>

enum {
    POLL_INTERVAL_MS = 500,
    MIB = 1024 * 1024,
};

struct sandbox_memory {
    char *sandbox_id;
    char *cgroup;
    bool is_v2;
    long kills_logged;
    LIST_ENTRY(sandbox_memory) link;
};

struct sandbox_memory_monitor {
    const struct cgroup_root *root;
    LIST_HEAD(, sandbox_memory) sandboxes;
    long long host_kills; /* as last read */
    struct event *timer;
};

static void log_new_kills(struct sandbox_memory *memory)
{
    long kills = cgroup_oom_kills(memory->cgroup, memory->is_v2);
    if (kills <= memory->kills_logged)
        return;
    const struct log_field fields[] = {
        {.name = "sandbox", .text = memory->sandbox_id},
        {.name = "error", .text = "OutOfMemory"},
        {.name = "memory_mb", .number = cgroup_memory_limit(memory->cgroup, memory->is_v2) / MIB},
        {.name = "processes_killed", .number = kills - memory->kills_logged},
        {0},
    };
    log_event("sandbox_out_of_memory", fields);
    memory->kills_logged = kills;
}

/* Reads the sandboxes' own counts only after a kill somewhere on the host, as they may be many. */
static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox_memory_monitor *monitor = arg;
    if (!LIST_EMPTY(&monitor->sandboxes))
        timer_start(monitor->timer, POLL_INTERVAL_MS);
    AUTO(buffer_free) struct buffer vmstat = {0};
    if (!system_read_file("/proc/vmstat", SMALL_FILE_SIZE, &vmstat))
        return;
    long long host_kills = system_labelled_number(buffer_text(&vmstat), "oom_kill ");
    if (host_kills == monitor->host_kills)
        return;
    monitor->host_kills = host_kills;
    struct sandbox_memory *memory;
    LIST_FOREACH(memory, &monitor->sandboxes, link)
        log_new_kills(memory);
}

struct sandbox_memory_monitor *sandbox_memory_monitor_new(const struct cgroup_root *root)
{
    struct sandbox_memory_monitor *monitor = NEW(struct sandbox_memory_monitor);
    monitor->root = root;
    monitor->timer = timer_new(root->base, on_timer, monitor);
    return monitor;
}

void sandbox_memory_monitor_free(struct sandbox_memory_monitor *monitor)
{
    if (monitor == NULL)
        return;
    event_free(monitor->timer);
    free(monitor);
}

/* Under root, bubblewrap runs as another user, who must be able to enter every directory above. */
static bool can_bubblewrap_reach(const char *cgroup)
{
    if (geteuid() != 0)
        return true;
    AUTO(freep) char *path = text_copy(cgroup);
    for (char *slash; (slash = strrchr(path, '/')) != NULL; *slash = '\0') {
        struct stat info;
        if (stat(path, &info) < 0 || (info.st_mode & S_IXOTH) == 0)
            return false;
    }
    return true;
}

const char *sandbox_memory_cgroup(const struct sandbox_memory *memory)
{
    return memory->cgroup;
}

const char *sandbox_memory_mount_point(const struct sandbox_memory *memory)
{
    return memory->is_v2 ? DEFAULT_CGROUP_ROOT : DEFAULT_CGROUP_ROOT "/memory";
}

void sandbox_memory_add_options(const struct sandbox_memory *memory, struct list *bwrap_options)
{
    if (memory == NULL)
        return;
    if (can_bubblewrap_reach(memory->cgroup))
        LIST_ADD(bwrap_options, "--ro-bind", memory->cgroup, sandbox_memory_mount_point(memory));
    else
        log_line("warning: a sandbox cannot report OutOfMemory, since its user cannot reach %s",
                 memory->cgroup);
}

struct sandbox_memory *sandbox_memory_new(struct sandbox_memory_monitor *monitor,
                                          const struct limiter *limiter, const char *sandbox_id)
{
    const char *cgroup = limiter_memory_cgroup(limiter);
    if (cgroup == NULL)
        return NULL;
    struct sandbox_memory *memory = NEW(struct sandbox_memory);
    *memory = (struct sandbox_memory){
        .sandbox_id = text_copy(sandbox_id),
        .cgroup = text_copy(cgroup),
        .is_v2 = monitor->root->parents.is_v2,
    };
    LIST_INSERT_HEAD(&monitor->sandboxes, memory, link);
    if (!evtimer_pending(monitor->timer, NULL))
        timer_start(monitor->timer, POLL_INTERVAL_MS);
    return memory;
}

void sandbox_memory_free(struct sandbox_memory *memory)
{
    if (memory == NULL)
        return;
    log_new_kills(memory);
    LIST_REMOVE(memory, link);
    free(memory->sandbox_id);
    free(memory->cgroup);
    free(memory);
}
