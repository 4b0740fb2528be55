#include "common/process/process_tree.h"

#include "common/process/subreaper.h"
#include "support/memory.h"
#include "support/system.h"

#include <errno.h>
#include <sys/socket.h>

enum tree_state {
    TREE_EMPTY,      /* the leader has not started, or every process has ended */
    TREE_SUPERVISED, /* the subreaper runs */
    TREE_ADOPTED,    /* the subreaper was killed, so its children have become ours */
};

struct process_tree {
    const struct process_trees *trees;
    void (*changed)(void *arg);
    void *arg;
    enum tree_state state; /* changed only by set_state */

    struct child_watch subreaper;
    struct event *reports;    /* owns the socket to the subreaper; NULL unless TREE_SUPERVISED */
    int pending_signal_count; /* requests that the subreaper has not reported as done */
    int pending_signal;       /* SIGKILL if that is one of them, and else the latest */

    pid_t leader;
    struct child_watch adopted_leader;
    bool has_exited;
    struct exit_status exit_status;
};

void process_trees_init(struct process_trees *trees, struct event_base *base, struct reaper *reaper)
{
    *trees = (struct process_trees){
        .base = base,
        .reaper = reaper,
        .subreaper_path = system_beside_executable("cellrun-subreaper"),
    };
}

void process_trees_free(struct process_trees *trees)
{
    free(trees->subreaper_path);
}

static void set_state(struct process_tree *tree, enum tree_state state)
{
    if (tree->state == TREE_SUPERVISED) {
        int fd = event_get_fd(tree->reports);
        event_free(tree->reports);
        close(fd);
        tree->reports = NULL;
        tree->pending_signal_count = 0;
    }
    tree->state = state;
}

static void record_exit(struct process_tree *tree, struct exit_status exit_status)
{
    tree->has_exited = true;
    tree->exit_status = exit_status;
}

bool process_tree_has_exited(const struct process_tree *tree, struct exit_status *exit_status)
{
    *exit_status = tree->exit_status;
    return tree->has_exited;
}

/* Signals. */

static bool is_in_session(pid_t pid, const void *leader)
{
    return getsid(pid) == *(const pid_t *)leader;
}

static void signal_session(const struct process_tree *tree, int signal_number)
{
    /* Linux reuses the leader's pid only when its session is empty. */
    bool is_pid_reused = tree->has_exited && getsid(tree->leader) >= 0;
    if (is_pid_reused)
        return;
    const struct process_set session = {
        .includes = is_in_session, .arg = &tree->leader, .has_descendants = true};

    /* Out of descriptors, the search of /proc finds nothing. */
    if (!processes_signal(session, signal_number))
        processes_signal_group(tree->leader, signal_number);
}

void process_tree_signal(struct process_tree *tree, int signal_number)
{
    if (tree->state == TREE_ADOPTED)
        signal_session(tree, signal_number);
    if (tree->state != TREE_SUPERVISED)
        return;

    /* A subreaper that has just died takes no request, but on_subreaper_ended then handles it. */
    unsigned char request = (unsigned char)signal_number;
    int fd = event_get_fd(tree->reports);
    if (send(fd, &request, 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EPIPE) {
        if (signal_number == SIGKILL)
            signal_session(tree, SIGKILL);
        return;
    }
    if (tree->pending_signal_count == 0 || tree->pending_signal != SIGKILL)
        tree->pending_signal = signal_number;
    tree->pending_signal_count++;
}

bool process_tree_is_signalling(const struct process_tree *tree)
{
    return tree->pending_signal_count > 0;
}

/* News of the processes. */

static void read_reports(struct process_tree *tree)
{
    int fd = event_get_fd(tree->reports);
    struct subreaper_report report;
    ssize_t size;
    while ((size = recv(fd, &report, sizeof report, MSG_DONTWAIT)) == sizeof report) {
        if (report.kind == SUBREAPER_EXITED)
            record_exit(tree, report.exit_status);
        else if (tree->pending_signal_count > 0)
            tree->pending_signal_count--;
    }
    if (size >= 0 || errno != EAGAIN)
        event_del(tree->reports); /* on_subreaper_ended follows */
}

static void on_reports(evutil_socket_t fd, short what, void *arg)
{
    struct process_tree *tree = arg;
    read_reports(tree);
    tree->changed(tree->arg);
}

static void on_adopted_leader_ended(struct child_watch *watch, pid_t pid,
                                    struct exit_status exit_status)
{
    struct process_tree *tree = CONTAINER_OF(watch, struct process_tree, adopted_leader);
    record_exit(tree, exit_status);
    tree->changed(tree->arg);
}

/* Takes over from a subreaper that has died, including a signal that it had yet to send. */
static void adopt(struct process_tree *tree, struct exit_status subreaper_status)
{
    bool has_pending_signal = process_tree_is_signalling(tree);
    set_state(tree, TREE_ADOPTED);
    struct error ignored;
    if (!tree->has_exited &&
        !reaper_watch(tree->trees->reaper, &tree->adopted_leader, tree->leader, &ignored))
        record_exit(tree, subreaper_status);
    if (has_pending_signal)
        signal_session(tree, tree->pending_signal);
}

static void on_subreaper_ended(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct process_tree *tree = CONTAINER_OF(watch, struct process_tree, subreaper);
    read_reports(tree);
    if (tree->has_exited && exit_status.signal == 0 && exit_status.status == 0)
        set_state(tree, TREE_EMPTY);
    else
        adopt(tree, exit_status);
    tree->changed(tree->arg);
}

/* Creating and freeing. */

struct process_tree *process_tree_new(const struct process_trees *trees, void (*changed)(void *arg),
                                      void *arg)
{
    struct process_tree *tree = NEW(struct process_tree);
    *tree = (struct process_tree){
        .trees = trees,
        .changed = changed,
        .arg = arg,
        .state = TREE_EMPTY,
        .subreaper = {.ended = on_subreaper_ended, .must_keep_running = true},
        .adopted_leader.ended = on_adopted_leader_ended,
    };
    return tree;
}

bool process_tree_spawn(struct process_tree *tree, const struct spawn_plan *plan, pid_t *pid,
                        struct error *err)
{
    const struct process_trees *trees = tree->trees;
    struct spawned_tree spawned;
    if (!spawn_under_subreaper(plan, trees->subreaper_path, &spawned, err))
        return false;
    tree->leader = spawned.leader;
    tree->reports = memory_check(
        event_new(trees->base, spawned.socket_fd, EV_READ | EV_PERSIST, on_reports, tree));
    event_add(tree->reports, NULL);
    set_state(tree, TREE_SUPERVISED);
    *pid = spawned.leader;
    return reaper_watch(trees->reaper, &tree->subreaper, spawned.subreaper, err);
}

void process_tree_free(struct process_tree *tree)
{
    if (tree == NULL)
        return;
    set_state(tree, TREE_EMPTY);
    reaper_unwatch(&tree->subreaper);
    reaper_unwatch(&tree->adopted_leader);
    free(tree);
}
