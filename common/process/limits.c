#include "common/process/limits.h"

#include "common/process/errand.h"
#include "support/log.h"
#include "support/processes.h"
#include "support/system.h"
#include "support/timer.h"

#include <fcntl.h>
#include <sys/resource.h>

enum {
    REMOVE_AGAIN_MS = 5,
    REMOVE_ATTEMPTS = 400,
};

struct cgroup_root {
    struct event_base *base;
    struct cgroup_parents homes;
    unsigned long made;
    int left;
};

struct limiter {
    struct cgroup_root *cgroup_root;
    char *name;
    long oom_kills;
    struct event *removal; /* exists once its owner has let go */
    int attempts;

    /* While it admits, only the errand's thread may touch what follows `is_admitting`. */
    limiter_applied *admitted;
    void *arg;
    bool is_admitting;
    pid_t leader;
    struct limits limits;
    char *paths[CONTROLLER_COUNT];
    bool has_failed;
    struct error failure;
};

struct cgroup_root *cgroup_root_new(struct event_base *base, const char *path)
{
    AUTO(buffer_free) struct buffer membership = {0};
    system_read_file("/proc/self/cgroup", SMALL_FILE_SIZE, &membership);
    struct cgroup_root *cgroup_root = NEW(struct cgroup_root);
    cgroup_root->base = base;
    cgroup_root->homes = cgroup_find_parents(path, buffer_text(&membership));
    return cgroup_root;
}

void cgroup_root_free(struct cgroup_root *cgroup_root)
{
    while (cgroup_root->left > 0)
        event_base_loop(cgroup_root->base, EVLOOP_ONCE);
    cgroup_parents_free(&cgroup_root->homes);
    free(cgroup_root);
}

void cgroup_root_remove_leftovers(const struct cgroup_root *cgroup_root, pid_t server)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *home = cgroup_root->homes.paths[i];
        for (int left = REMOVE_ATTEMPTS; left > 0 && home && !cgroup_remove_all(home, server);
             left--)
            usleep(REMOVE_AGAIN_MS * 1000);
    }
}

bool cgroup_root_has_controller(const struct cgroup_root *cgroup_root, enum controller controller)
{
    return cgroup_root->homes.paths[controller] != NULL;
}

bool cgroup_root_check_limits(const struct cgroup_root *cgroup_root, struct limits limits,
                              struct error *err)
{
    char *const *homes = cgroup_root->homes.paths;
    const char *refused = limits.processes > 0 && homes[CONTROLLER_PIDS] == NULL ? "processes"
                          : limits.cpus > 0 && homes[CONTROLLER_CPU] == NULL     ? "cpus"
                                                                                 : NULL;
    return refused == NULL ||
           error_set(err, ERROR_INVALID,
                     "The limit %s cannot be enforced: the server has no writable cgroup for it",
                     refused);
}

struct limiter *limiter_new(struct cgroup_root *cgroup_root)
{
    struct limiter *limiter = NEW(struct limiter);
    limiter->cgroup_root = cgroup_root;
    limiter->name = cgroup_name(++cgroup_root->made);
    cgroup_root->left++;
    return limiter;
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

static void admit_process(pid_t pid, void *arg)
{
    struct limiter *limiter = arg;
    if (getsid(pid) != limiter->leader)
        return;
    AUTO(freep) char *score = text_format("/proc/%d/oom_score_adj", pid);
    AUTO(closep) int score_fd = open(score, O_WRONLY | O_CLOEXEC);
    system_write(score_fd, span_of("1000"));

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (limiter->paths[i] != NULL)
            limiter->has_failed |= !cgroup_join(limiter->paths[i], pid, &limiter->failure);

    /* RLIMIT_AS would break Node and the JVM, which reserve far more than they use. */
    rlim_t bytes = (rlim_t)amount_of(limiter->limits, CONTROLLER_MEMORY);
    if (bytes > 0 && limiter->paths[CONTROLLER_MEMORY] == NULL &&
        prlimit(pid, RLIMIT_DATA, &(struct rlimit){bytes, bytes}, NULL) < 0 && errno != ESRCH)
        limiter->has_failed = !error_errno(&limiter->failure, "cannot limit the memory");
}

/* Moving a process waits for the system's RCU grace period, hence the thread. */
static void admit_session(void *arg)
{
    struct limiter *limiter = arg;
    const struct cgroup_parents *homes = &limiter->cgroup_root->homes;
    limiter->has_failed = false;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        double amount = amount_of(limiter->limits, controller);
        if (homes->paths[controller] == NULL || (controller != CONTROLLER_NONE && amount == 0))
            continue;
        char **path = &limiter->paths[controller];
        if (*path == NULL)
            *path = text_format("%s/%s", homes->paths[controller], limiter->name);
        limiter->has_failed |=
            !cgroup_make(*path, homes->is_v2, controller, amount, &limiter->failure);
    }
    processes_each(admit_process, limiter);
}

static void on_admitted(void *arg)
{
    struct limiter *limiter = arg;
    limiter->is_admitting = false;
    bool is_unbound = limiter->has_failed && limits_any(limiter->limits);
    if (limiter->removal != NULL)
        timer_start(limiter->removal, 0);
    else
        limiter->admitted(limiter->arg, is_unbound ? &limiter->failure : NULL);
}

void limiter_apply(struct limiter *limiter, pid_t leader, struct limits limits,
                   limiter_applied *admitted, void *arg)
{
    limiter->is_admitting = true;
    limiter->leader = leader;
    limiter->limits = limits;
    limiter->admitted = admitted;
    limiter->arg = arg;
    errand_run(limiter->cgroup_root->base, admit_session, on_admitted, limiter);
}

bool limiter_take_oom_kill(struct limiter *limiter)
{
    if (limiter->is_admitting || limiter->paths[CONTROLLER_MEMORY] == NULL)
        return false;
    long before = limiter->oom_kills;
    limiter->oom_kills =
        cgroup_oom_kills(limiter->paths[CONTROLLER_MEMORY], limiter->cgroup_root->homes.is_v2);
    return limiter->oom_kills > before;
}

static void try_removal(evutil_socket_t fd, short what, void *arg)
{
    struct limiter *limiter = arg;
    bool is_gone = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        is_gone &= limiter->paths[i] == NULL || cgroup_remove(limiter->paths[i]);
    if (!is_gone && ++limiter->attempts < REMOVE_ATTEMPTS) {
        timer_start(limiter->removal, REMOVE_AGAIN_MS);
        return;
    }
    if (!is_gone)
        log_line("cannot remove the cgroup %s", limiter->name);

    limiter->cgroup_root->left--;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(limiter->paths[i]);
    event_free(limiter->removal);
    free(limiter->name);
    free(limiter);
}

void limiter_free(struct limiter *limiter)
{
    if (limiter == NULL)
        return;
    limiter->removal = timer_new(limiter->cgroup_root->base, try_removal, limiter);
    if (!limiter->is_admitting)
        try_removal(-1, 0, limiter);
}
