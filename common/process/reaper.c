#include "common/process/reaper.h"

#include "support/memory.h"
#include "support/system.h"
#include "support/timer.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    KILL_DEADLINE_MS = 2000,
    UNWATCHED_KEPT = 16,
    MAX_REAPED_AT_ONCE = 64,
};

struct reaper {
    struct event *sigchld;
    struct event *next_batch; /* a timer that calls on_sigchld again */
    LIST_HEAD(, child_watch) watches;

    /*
     * How the most recent unwatched children ended. A forked kernel can die before we learn its
     * pid, and the error should say how.
     */
    struct {
        pid_t pid;
        struct exit_status exit_status;
    } unwatched[UNWATCHED_KEPT];
    size_t unwatched_count;
};

static struct child_watch *find_watch(const struct reaper *reaper, pid_t pid)
{
    struct child_watch *watch;
    LIST_FOREACH(watch, &reaper->watches, link)
        if (watch->pid == pid)
            break;
    return watch;
}

static void notify(struct reaper *reaper, const siginfo_t *info)
{
    struct child_watch *watch = find_watch(reaper, info->si_pid);
    struct exit_status exit_status = exit_status_from_siginfo(info);
    if (watch != NULL) {
        reaper_unwatch(watch);
        watch->ended(watch, info->si_pid, exit_status);
    } else {
        size_t slot = reaper->unwatched_count++ % UNWATCHED_KEPT;
        reaper->unwatched[slot].pid = info->si_pid;
        reaper->unwatched[slot].exit_status = exit_status;
    }
}

static void on_child_stopped(const struct reaper *reaper, pid_t pid)
{
    waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WSTOPPED | WNOHANG); /* so it is reported once */
    const struct child_watch *watch = find_watch(reaper, pid);
    if (watch != NULL && watch->must_keep_running)
        processes_signal_one(pid, SIGCONT);
}

/* A fork loop can supply orphans without end, so this lets the event loop run between batches. */
static void on_sigchld(evutil_socket_t number, short what, void *arg)
{
    struct reaper *reaper = arg;
    if (evtimer_pending(reaper->next_batch, NULL))
        return;
    for (int count = 0; count < MAX_REAPED_AT_ONCE; count++) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0)
            return;
        if (info.si_code == CLD_STOPPED) {
            on_child_stopped(reaper, info.si_pid);
        } else {
            notify(reaper, &info);
            waitpid(info.si_pid, NULL, WNOHANG);
        }
    }
    timer_start(reaper->next_batch, 0);
}

struct reaper *reaper_new(struct event_base *base)
{
    struct reaper *reaper = NEW(struct reaper);
    reaper->sigchld = memory_check(evsignal_new(base, SIGCHLD, on_sigchld, reaper));
    reaper->next_batch = timer_new(base, on_sigchld, reaper);
    evsignal_add(reaper->sigchld, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return reaper;
}

static bool explain_absence(const struct reaper *reaper, pid_t pid, struct error *err)
{
    for (size_t i = 0; i < UNWATCHED_KEPT; i++) {
        if (reaper->unwatched[i].pid == pid) {
            AUTO(freep) char *how = exit_status_describe(reaper->unwatched[i].exit_status);
            return error_set(err, ERROR_SYSTEM, "the process %s", how);
        }
    }
    return error_errno(err, "cannot watch process %d", pid);
}

bool reaper_watch(struct reaper *reaper, struct child_watch *watch, pid_t pid, struct error *err)
{
    if (waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0)
        return explain_absence(reaper, pid, err);
    watch->pid = pid;
    LIST_INSERT_HEAD(&reaper->watches, watch, link);
    return true;
}

void reaper_unwatch(struct child_watch *watch)
{
    if (watch->pid != 0)
        LIST_REMOVE(watch, link);
    watch->pid = 0;
}

void reaper_transfer_watch(struct child_watch *from, struct child_watch *to)
{
    to->pid = from->pid;
    if (from->pid != 0)
        LIST_INSERT_AFTER(from, to, link);
    reaper_unwatch(from);
}

/* The children of each child that dies become ours, so this repeats until none is left. */
static void kill_all_children(void)
{
    int64_t deadline_ms = system_monotonic_ms() + KILL_DEADLINE_MS;
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (system_monotonic_ms() > deadline_ms)
            return;
        if (reaped == 0) {
            processes_signal_descendants(SIGKILL);
            usleep(1000);
        }
    }
}

void reaper_free(struct reaper *reaper)
{
    event_free(reaper->sigchld);
    event_free(reaper->next_batch);
    free(reaper);
    kill_all_children();
}
