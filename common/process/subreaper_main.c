/*
 * cellrun-subreaper: the parent of one process tree (process_tree.h). It reaps the tree's orphans,
 * signals the tree on request, and kills the tree when its owner dies. It exits when the tree is
 * empty. It is a program of its own so that it holds none of its owner's memory or libraries.
 *
 * spawn_under_subreaper (spawn.h) executes it as `subreaper OWNER_PID LEADER_PID`, in a process
 * that is already a subreaper and the leader's parent. Descriptor 0 is a socket to the owner
 * (subreaper.h). All signals are blocked, and the owner's death sends SIGCONT.
 */
#include "common/process/oom_launcher.h"
#include "common/process/subreaper.h"
#include "support/cleanup.h"
#include "support/log.h"
#include "support/system.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* How long a kill waits for processes to exit. One may be stuck in a call to a dead disk. */
    KILL_DEADLINE_MS = 2000,
    KILL_RETRY_MS = 5,
    MAX_REAPED_AT_ONCE = 1024,
};

struct subreaper {
    pid_t owner;
    pid_t leader;  /* the tree's first process; 0 once it has been reaped */
    int socket_fd; /* -1 once the owner has closed its end */
    int signal_fd;
};

static void send_report(const struct subreaper *subreaper, struct subreaper_report report)
{
    if (subreaper->socket_fd >= 0)
        send(subreaper->socket_fd, &report, sizeof report, MSG_NOSIGNAL);
}

enum children {
    CHILDREN_NONE,
    CHILDREN_ALIVE,
    CHILDREN_TO_REAP, /* reap_children stopped early, so that a fork loop cannot keep it busy */
};

/*
 * Reaps the children that have exited, and returns what is left. The leader's exit is reported
 * before the leader is reaped, so the status is not lost if this process is killed in between.
 */
static enum children reap_children(struct subreaper *subreaper)
{
    struct signalfd_siginfo signals[2];
    if (read(subreaper->signal_fd, signals, sizeof signals) < 0 && errno != EAGAIN)
        _exit(EXIT_FAILURE);

    for (int count = 0; count < MAX_REAPED_AT_ONCE; count++) {
        siginfo_t info = {0};
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
            return CHILDREN_NONE;
        if (info.si_pid == 0)
            return CHILDREN_ALIVE;
        if (info.si_pid == subreaper->leader) {
            subreaper->leader = 0;
            send_report(subreaper, (struct subreaper_report){
                                       .kind = SUBREAPER_EXITED,
                                       .exit_status = exit_status_from_siginfo(&info),
                                   });
        }
        waitpid(info.si_pid, NULL, 0);
    }
    return CHILDREN_TO_REAP;
}

/* Reaps children for up to KILL_RETRY_MS. Returns true if no child is left. */
static bool reap_dying_children(struct subreaper *subreaper)
{
    struct pollfd exits = {.fd = subreaper->signal_fd, .events = POLLIN};
    for (int64_t retry_ms = system_monotonic_ms() + KILL_RETRY_MS;;) {
        enum children children = reap_children(subreaper);
        if (children == CHILDREN_NONE)
            return true;
        if (system_monotonic_ms() >= retry_ms)
            return false;
        if (children == CHILDREN_ALIVE)
            poll(&exits, 1, KILL_RETRY_MS);
    }
}

/* Kills the tree, and waits until all of it that we may signal has been reaped. */
static void kill_tree(struct subreaper *subreaper)
{
    /* This halts most fork loops at once, so they do not slow the search of /proc. */
    processes_signal_group(subreaper->leader, SIGSTOP);

    int64_t deadline_ms = system_monotonic_ms() + KILL_DEADLINE_MS;
    for (;;) {
        bool has_found_any = processes_signal_descendants(SIGKILL);
        processes_signal_group(subreaper->leader, SIGKILL); /* works even without /proc */
        if (reap_dying_children(subreaper) || !has_found_any)
            return;
        if (system_monotonic_ms() >= deadline_ms)
            return;
    }
}

static void serve_request(struct subreaper *subreaper)
{
    unsigned char signal_number;
    if (read(subreaper->socket_fd, &signal_number, 1) != 1) {
        closep(&subreaper->socket_fd);
        return;
    }
    if (signal_number == SIGKILL)
        kill_tree(subreaper);
    else
        processes_signal_descendants(signal_number);
    send_report(subreaper, (struct subreaper_report){.kind = SUBREAPER_SIGNALLED});
}

static void run(struct subreaper *subreaper)
{
    for (enum children children; (children = reap_children(subreaper)) != CHILDREN_NONE;) {
        if (getppid() != subreaper->owner) {
            /* A thousand subreapers may get here at once, so try to do without searching /proc. */
            processes_signal_group(subreaper->leader, SIGKILL);
            if (!reap_dying_children(subreaper))
                kill_tree(subreaper);
            return;
        }
        struct pollfd watched[] = {
            {.fd = subreaper->socket_fd, .events = POLLIN},
            {.fd = subreaper->signal_fd, .events = POLLIN},
        };
        poll(watched, COUNT_OF(watched), children == CHILDREN_TO_REAP ? 0 : -1);
        if (watched[0].revents != 0)
            serve_request(subreaper);
    }
}

int main(int argc, char **argv)
{
    if (argc > 3 && strcmp(argv[1], OOM_LAUNCHER_OPTION) == 0)
        return oom_launcher_main(argv);
    if (argc != 3) {
        log_line("cellrun-subreaper is a part of cellrun, and is not meant to be run by hand");
        return EXIT_FAILURE;
    }

    /* The name lacks "cellrun", so that `pkill -9 cellrun` leaves this process to clean up. */
    prctl(PR_SET_NAME, "subreaper");

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGCONT);
    struct subreaper subreaper = {
        .owner = (pid_t)strtol(argv[1], NULL, 10),
        .leader = (pid_t)strtol(argv[2], NULL, 10),
        .socket_fd = STDIN_FILENO,
        .signal_fd = signalfd(-1, &signals, SFD_NONBLOCK),
    };
    run(&subreaper);
    _exit(EXIT_SUCCESS);
}
