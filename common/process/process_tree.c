#include "common/process/process_tree.h"

#include "support/memory.h"
#include "support/processes.h"
#include "support/scoped.h"
#include "support/system.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The upper half of a mark is random, and identifies the server. The lower half is a counter. */
#define SERVER_BITS 0x7fffffff00000000U

/* The processes whose mark equals `mark` in the bits of `mask`, and those of a session. */
struct selection {
    uint64_t mark;
    uint64_t mask;
    pid_t session; /* 0 for none */
};

/*
 * In a container, root may be refused prlimit on another user's process, but can still read /proc.
 */
static uint64_t mark_of(pid_t pid)
{
    struct rlimit limit = {0};
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 || errno != EPERM || geteuid() != 0)
        return limit.rlim_cur;
    AUTO(freep) char *path = text_format("/proc/%d/limits", pid);
    AUTO(buffer_free) struct buffer limits = {0};
    system_read_file(path, SMALL_FILE_SIZE, &limits);
    return (uint64_t)system_labelled_number(buffer_text(&limits), "Max file locks");
}

static bool is_selected(pid_t pid, const void *arg)
{
    const struct selection *selection = arg;
    if (selection->session != 0 && getsid(pid) == selection->session)
        return true;
    return (mark_of(pid) & selection->mask) == selection->mark;
}

static void signal_selection(struct selection selection, int number)
{
    const struct process_set set = {.includes = is_selected, .arg = &selection};
    processes_signal(set, number);
    if (number == SIGKILL)
        processes_wait_until_gone(set);
}

void process_tree_signal(uint64_t mark, pid_t leader, int number)
{
    signal_selection((struct selection){.mark = mark, .mask = UINT64_MAX, .session = leader},
                     number);
}

void process_tree_set_mark(uint64_t mark)
{
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){mark, RLIM_INFINITY});
}

static _Noreturn void run_janitor(int fd, uint64_t server_mark, void (*clean_up)(void *arg),
                                  void *arg)
{
    setsid();
    prctl(PR_SET_NAME, "janitor");
    dup2(fd, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    if (read(STDIN_FILENO, &(char){0}, 1) == 0)
        signal_selection((struct selection){.mark = server_mark, .mask = ~0xffffffffULL}, SIGKILL);
    if (clean_up != NULL)
        clean_up(arg);
    _exit(0);
}

void process_trees_start_janitor(struct process_trees *process_trees, void (*clean_up)(void *arg),
                                 void *arg)
{
    uint64_t *mark = &process_trees->last_mark;
    while (*mark == 0 && getrandom(mark, sizeof *mark, 0) == sizeof *mark)
        *mark &= SERVER_BITS;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    AUTO(closep) int theirs = ends[0];
    AUTO(closep) int ours = ends[1];
    BLOCK_SIGNALS();
    pid_t pid = fork();
    if (pid == 0)
        run_janitor(theirs, *mark & SERVER_BITS, clean_up, arg);
    if (pid > 0)
        process_trees->janitor_fd = take_fd(&ours);
}

uint64_t process_trees_new_mark(struct process_trees *process_trees)
{
    if (process_trees->janitor_fd < 0)
        process_trees_start_janitor(process_trees, NULL, NULL);
    return ++process_trees->last_mark;
}

void process_trees_close(struct process_trees *process_trees)
{
    closep(&process_trees->janitor_fd);
}

/* The janitor waits until its victims are reaped, and some of them are our own children. */
void process_trees_close_and_wait(struct process_trees *process_trees)
{
    struct pollfd janitor = {.fd = process_trees->janitor_fd, .events = POLLIN};
    if (shutdown(janitor.fd, SHUT_WR) == 0)
        while (poll(&janitor, 1, 1) <= 0)
            while (waitpid(-1, NULL, WNOHANG) > 0)
                continue;
    process_trees_close(process_trees);
}
