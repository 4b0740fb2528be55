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

struct grounds {
    struct event_base *base;
    struct cgroup_homes homes;
    unsigned long made;
    int left;
};

struct enclosure {
    struct grounds *grounds;
    char *name;
    long oom_kills;
    struct event *removal; /* exists once its owner has let go */
    int attempts;

    /* While it admits, only the errand's thread may touch what follows `is_admitting`. */
    enclosure_admitted *admitted;
    void *arg;
    bool is_admitting;
    pid_t leader;
    struct limits limits;
    char *paths[CONTROLLER_COUNT];
    bool has_failed;
    struct error failure;
};

struct grounds *grounds_new(struct event_base *base, const char *cgroup_root)
{
    AUTO(buffer_free) struct buffer membership = {0};
    system_read_file("/proc/self/cgroup", SMALL_FILE_SIZE, &membership);
    struct grounds *grounds = NEW(struct grounds);
    grounds->base = base;
    grounds->homes = cgroup_find_homes(cgroup_root, buffer_text(&membership));
    return grounds;
}

void grounds_free(struct grounds *grounds)
{
    while (grounds->left > 0)
        event_base_loop(grounds->base, EVLOOP_ONCE);
    cgroup_homes_free(&grounds->homes);
    free(grounds);
}

void grounds_sweep(const struct grounds *grounds, pid_t server)
{
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *home = grounds->homes.paths[i];
        for (int left = REMOVE_ATTEMPTS; left > 0 && home && !cgroup_remove_all(home, server);
             left--)
            usleep(REMOVE_AGAIN_MS * 1000);
    }
}

bool grounds_have(const struct grounds *grounds, enum controller controller)
{
    return grounds->homes.paths[controller] != NULL;
}

bool grounds_check(const struct grounds *grounds, struct limits limits, struct error *err)
{
    char *const *homes = grounds->homes.paths;
    const char *refused = limits.processes > 0 && homes[CONTROLLER_PIDS] == NULL ? "processes"
                          : limits.cpus > 0 && homes[CONTROLLER_CPU] == NULL     ? "cpus"
                                                                                 : NULL;
    return refused == NULL ||
           error_set(err, ERROR_INVALID,
                     "The limit %s cannot be enforced: the server has no writable cgroup for it",
                     refused);
}

struct enclosure *enclosure_new(struct grounds *grounds)
{
    struct enclosure *enclosure = NEW(struct enclosure);
    enclosure->grounds = grounds;
    enclosure->name = cgroup_name(++grounds->made);
    grounds->left++;
    return enclosure;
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
    struct enclosure *enclosure = arg;
    if (getsid(pid) != enclosure->leader)
        return;
    AUTO(freep) char *score = text_format("/proc/%d/oom_score_adj", pid);
    AUTO(closep) int score_fd = open(score, O_WRONLY | O_CLOEXEC);
    system_write(score_fd, span_of("1000"));

    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (enclosure->paths[i] != NULL)
            enclosure->has_failed |= !cgroup_join(enclosure->paths[i], pid, &enclosure->failure);

    /* RLIMIT_AS would break Node and the JVM, which reserve far more than they use. */
    rlim_t bytes = (rlim_t)amount_of(enclosure->limits, CONTROLLER_MEMORY);
    if (bytes > 0 && enclosure->paths[CONTROLLER_MEMORY] == NULL &&
        prlimit(pid, RLIMIT_DATA, &(struct rlimit){bytes, bytes}, NULL) < 0 && errno != ESRCH)
        enclosure->has_failed = !error_errno(&enclosure->failure, "cannot limit the memory");
}

/* Moving a process waits for the system's RCU grace period, hence the thread. */
static void admit_session(void *arg)
{
    struct enclosure *enclosure = arg;
    const struct cgroup_homes *homes = &enclosure->grounds->homes;
    enclosure->has_failed = false;
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        double amount = amount_of(enclosure->limits, controller);
        if (homes->paths[controller] == NULL || (controller != CONTROLLER_NONE && amount == 0))
            continue;
        char **path = &enclosure->paths[controller];
        if (*path == NULL)
            *path = text_format("%s/%s", homes->paths[controller], enclosure->name);
        enclosure->has_failed |=
            !cgroup_make(*path, homes->is_v2, controller, amount, &enclosure->failure);
    }
    processes_each(admit_process, enclosure);
}

static void on_admitted(void *arg)
{
    struct enclosure *enclosure = arg;
    enclosure->is_admitting = false;
    bool is_unbound = enclosure->has_failed && limits_any(enclosure->limits);
    if (enclosure->removal != NULL)
        timer_start(enclosure->removal, 0);
    else
        enclosure->admitted(enclosure->arg, is_unbound ? &enclosure->failure : NULL);
}

void enclosure_admit(struct enclosure *enclosure, pid_t leader, struct limits limits,
                     enclosure_admitted *admitted, void *arg)
{
    enclosure->is_admitting = true;
    enclosure->leader = leader;
    enclosure->limits = limits;
    enclosure->admitted = admitted;
    enclosure->arg = arg;
    errand_run(enclosure->grounds->base, admit_session, on_admitted, enclosure);
}

bool enclosure_take_oom_kill(struct enclosure *enclosure)
{
    if (enclosure->is_admitting || enclosure->paths[CONTROLLER_MEMORY] == NULL)
        return false;
    long before = enclosure->oom_kills;
    enclosure->oom_kills =
        cgroup_oom_kills(enclosure->paths[CONTROLLER_MEMORY], enclosure->grounds->homes.is_v2);
    return enclosure->oom_kills > before;
}

static void try_removal(evutil_socket_t fd, short what, void *arg)
{
    struct enclosure *enclosure = arg;
    bool is_gone = true;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        is_gone &= enclosure->paths[i] == NULL || cgroup_remove(enclosure->paths[i]);
    if (!is_gone && ++enclosure->attempts < REMOVE_ATTEMPTS) {
        timer_start(enclosure->removal, REMOVE_AGAIN_MS);
        return;
    }
    if (!is_gone)
        log_line("cannot remove the cgroup %s", enclosure->name);

    enclosure->grounds->left--;
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        free(enclosure->paths[i]);
    event_free(enclosure->removal);
    free(enclosure->name);
    free(enclosure);
}

void enclosure_free(struct enclosure *enclosure)
{
    if (enclosure == NULL)
        return;
    enclosure->removal = timer_new(enclosure->grounds->base, try_removal, enclosure);
    if (!enclosure->is_admitting)
        try_removal(-1, 0, enclosure);
}
