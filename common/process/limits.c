#include "common/process/limits.h"

#include "common/process/cgroup_owner.h"
#include "support/log.h"
#include "support/processes.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/resource.h>

enum {
    MAX_SCANS = 5,           /* of /proc, for processes that the session forks meanwhile */
    MAX_SCORE_ATTEMPTS = 50, /* a millisecond apart */
};

enum limiter_state {
    LIMITER_IDLE,
    LIMITER_APPLYING,             /* a worker is moving the session into the cgroups */
    LIMITER_FREED_WHILE_APPLYING, /* the cgroups are removed when the worker is done */
};

struct limiter {
    struct cgroup_root *root;
    enum limiter_state state;
    char *name;
    enum oom_score oom_score;
    long oom_kills_seen;
    struct event *removal_timer;
    int removal_attempts;
    limiter_applied *applied;
    void *arg;

    /* Only the worker may touch these unless the state is LIMITER_IDLE. */
    struct work work;
    pid_t leader;
    struct limits limits;
    char *paths[CONTROLLER_COUNT]; /* its cgroup for each controller, or NULL */
};

static bool refuse_limit(const char *name, const struct cgroup_root *root, struct error *err)
{
    return error_set(
        err, ERROR_INVALID,
        "The limit %s cannot be enforced: the server has no writable cgroup for it. %s", name,
        cgroup_root_advice(root));
}

bool limits_check_enforceable(struct limits limits, const struct cgroup_root *root,
                              struct error *err)
{
    if (limits.processes > 0 && !cgroup_root_has_controller(root, CONTROLLER_PIDS))
        return refuse_limit("processes", root, err);
    if (limits.cpus > 0 && !cgroup_root_has_controller(root, CONTROLLER_CPU))
        return refuse_limit("cpus", root, err);
    return true;
}

static void try_removal(evutil_socket_t fd, short what, void *arg)
{
    struct limiter *limiter = arg;
    bool is_removed = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (limiter->paths[i] != NULL && !cgroup_remove(limiter->paths[i]))
            is_removed = false;
    limiter->removal_attempts++;
    if (!is_removed && limiter->removal_attempts < CGROUP_REMOVE_ATTEMPTS) {
        timer_start(limiter->removal_timer, CGROUP_REMOVE_RETRY_MS);
        return;
    }
    if (!is_removed)
        log_line("cannot remove the cgroup %s", limiter->name);

    limiter->root->limiter_count--;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(limiter->paths[i]);
    event_free(limiter->removal_timer);
    free(limiter->name);
    free(limiter);
}

struct limiter *limiter_new(struct cgroup_root *root, enum oom_score oom_score)
{
    struct limiter *limiter = NEW(struct limiter);
    limiter->root = root;
    limiter->oom_score = oom_score;
    AUTO(freep) char *label = text_format("%d-%lu", getpid(), ++root->last_serial);
    limiter->name = cgroup_owner_name(root->owner, label);
    limiter->removal_timer = timer_new(root->base, try_removal, limiter);
    root->limiter_count++;
    return limiter;
}

void limiter_free(struct limiter *limiter)
{
    if (limiter == NULL)
        return;
    if (limiter->state == LIMITER_APPLYING)
        limiter->state = LIMITER_FREED_WHILE_APPLYING;
    else
        try_removal(-1, 0, limiter);
}

static double amount_of(struct limits limits, enum controller controller)
{
    const double amounts[CONTROLLER_COUNT] = {
        [CONTROLLER_MEMORY] = limits.memory_mb * 1024.0 * 1024,
        [CONTROLLER_PIDS] = limits.processes,
        [CONTROLLER_CPU] = limits.cpus,
    };
    return amounts[controller];
}

/*
 * Makes or updates the cgroup for one controller, unless the limits or the host have no use for it.
 */
static bool make_cgroup(struct limiter *limiter, struct limits limits, enum controller controller,
                        struct error *err)
{
    const struct cgroup_parents *parents = &limiter->root->parents;
    double amount = amount_of(limits, controller);
    if (parents->paths[controller] == NULL || (controller != CONTROLLER_NONE && amount == 0))
        return true;
    char **path = &limiter->paths[controller];
    if (*path == NULL)
        *path = text_format("%s/%s", parents->paths[controller], limiter->name);
    return cgroup_make(*path, parents->is_v2, controller, amount, err);
}

bool limiter_make_cgroups(struct limiter *limiter, struct limits limits, struct error *err)
{
    for (enum controller controller = CONTROLLER_MEMORY; controller < CONTROLLER_COUNT;
         controller++)
        if (!make_cgroup(limiter, limits, controller, err))
            return false;
    return true;
}

bool limiter_open_cgroups(const struct limiter *limiter, struct packet_fds *fds)
{
    bool is_v2 = limiter->root->parents.is_v2;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (limiter->paths[i] == NULL)
            continue;
        int fd = cgroup_open_members(limiter->paths[i], is_v2);
        if (fd < 0)
            return false;
        fds->items[fds->count++] = fd;
        if (is_v2)
            break; /* one cgroup has all the controllers */
    }
    return true;
}

const char *limiter_memory_cgroup(const struct limiter *limiter)
{
    return limiter->paths[CONTROLLER_MEMORY];
}

const char *limiter_make_freezer_cgroup(struct limiter *limiter)
{
    const char *parent = limiter->root->parents.paths[CONTROLLER_FREEZER];
    char **path = &limiter->paths[CONTROLLER_FREEZER];
    if (parent == NULL)
        return NULL;
    if (*path == NULL)
        *path = text_format("%s/%s", parent, limiter->name);
    return cgroup_make_directory(*path) ? *path : NULL;
}

/* One application of the limits. A failure does not stop it: the other steps still help. */
struct application {
    const struct limiter *limiter;
    struct buffer limited_pids; /* an array of pid_t */
    bool has_failed;
    struct error *err;
};

/* The child of a server that is not dumpable refuses a score until it has finished its exec. */
static void set_oom_score(pid_t pid, enum oom_score score)
{
    for (int attempt = 0; attempt < MAX_SCORE_ATTEMPTS; attempt++) {
        if (oom_score_set(pid, score) || errno != EACCES || processes_status(pid).state == 'Z')
            return;
        usleep(1000);
    }
}

static bool is_limited(const struct application *application, pid_t pid)
{
    struct span pids = buffer_span(&application->limited_pids);
    for (size_t at = 0; at < pids.size; at += sizeof pid)
        if (memcmp(pids.data + at, &pid, sizeof pid) == 0)
            return true;
    return false;
}

static void limit_process_if_in_session(pid_t pid, void *arg)
{
    struct application *application = arg;
    const struct limiter *limiter = application->limiter;
    if (getsid(pid) != limiter->leader || is_limited(application, pid))
        return;
    buffer_add(&application->limited_pids, &pid, sizeof pid);
    set_oom_score(pid, limiter->oom_score);

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (limiter->paths[i] != NULL && !cgroup_join(limiter->paths[i], pid, application->err))
            application->has_failed = true;

    /* RLIMIT_AS would break Node and the JVM, which reserve far more than they use. */
    rlim_t bytes = (rlim_t)amount_of(limiter->limits, CONTROLLER_MEMORY);
    if (bytes == 0 || limiter->paths[CONTROLLER_MEMORY] != NULL)
        return;
    if (prlimit(pid, RLIMIT_DATA, &(struct rlimit){bytes, bytes}, NULL) < 0 && errno != ESRCH) {
        error_errno(application->err, "cannot limit the memory");
        application->has_failed = true;
    }
}

/* Runs on a worker, because moving a process between cgroups waits for an RCU grace period. */
static bool limit_session(struct work *work, struct error *err)
{
    struct limiter *limiter = CONTAINER_OF(work, struct limiter, work);
    struct application application = {.limiter = limiter, .err = err};
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        if (!make_cgroup(limiter, limiter->limits, controller, err))
            application.has_failed = true;

    /* A process may fork before its turn, so scan until a scan finds no new process. */
    limit_process_if_in_session(limiter->leader, &application);
    for (int scan = 0; scan < MAX_SCANS; scan++) {
        size_t size_before = buffer_span(&application.limited_pids).size;
        processes_each(limit_process_if_in_session, &application);
        if (buffer_span(&application.limited_pids).size == size_before)
            break;
    }
    buffer_free(&application.limited_pids);

    /* Without limits, the cgroup is only a help in killing the session later. */
    return !application.has_failed || !limits_any(limiter->limits);
}

static void on_session_limited(struct work *work, const struct error *err)
{
    struct limiter *limiter = CONTAINER_OF(work, struct limiter, work);
    bool is_freed = limiter->state == LIMITER_FREED_WHILE_APPLYING;
    limiter->state = LIMITER_IDLE;
    if (is_freed)
        limiter_free(limiter);
    else
        limiter->applied(limiter->arg, err);
}

void limiter_apply(struct limiter *limiter, pid_t leader, struct limits limits,
                   limiter_applied *applied, void *arg)
{
    limiter->state = LIMITER_APPLYING;
    limiter->leader = leader;
    limiter->limits = limits;
    limiter->applied = applied;
    limiter->arg = arg;
    limiter->work = (struct work){
        .run = limit_session, .done = on_session_limited, .queue = WORK_QUEUE_PROCESSES};
    worker_pool_submit(limiter->root->workers, &limiter->work);
}

bool limiter_take_oom_kill(struct limiter *limiter)
{
    if (limiter->state != LIMITER_IDLE || limiter->paths[CONTROLLER_MEMORY] == NULL)
        return false;
    long before = limiter->oom_kills_seen;
    limiter->oom_kills_seen =
        cgroup_oom_kills(limiter->paths[CONTROLLER_MEMORY], limiter->root->parents.is_v2);
    return limiter->oom_kills_seen > before;
}
