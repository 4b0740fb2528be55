#include "common/process/spawn.h"

#include "common/process/oom_launcher.h"
#include "common/process/oom_score.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/scoped.h"
#include "support/system.h"

#include <fcntl.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <sched.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

enum step {
    STEP_NONE,
    STEP_SUBREAPER,
    STEP_FORK,
    STEP_ACCOUNT,
    STEP_NAMESPACE,
    STEP_MOUNT,
    STEP_DESCRIPTORS,
    STEP_DIRECTORY,
    STEP_EXEC,
};

/* Where and why the child failed. It writes this to its parent's memory before it exits. */
struct child_failure {
    enum step step;
    int errnum;
};

static int compare_names(const void *entry, const void *other)
{
    return strncmp(entry, other, strcspn(entry, "=") + 1);
}

static void free_nothing(void *entry)
{
}

/*
 * Returns our environment with `variables` added. Of several with one name, the last wins. A client
 * may send very many, so they are looked up in a tree.
 */
static struct list make_environment(const struct list *variables)
{
    void *last_by_name = NULL;
    for (size_t i = variables->count; i-- > 0;)
        memory_check(tsearch(variables->items[i], &last_by_name, compare_names));

    struct list environment = {0};
    for (char **entry = environ; *entry != NULL; entry++)
        if (tfind(*entry, &last_by_name, compare_names) == NULL)
            list_add(&environment, text_copy(*entry));
    for (size_t i = 0; i < variables->count; i++)
        if (*(char **)tfind(variables->items[i], &last_by_name, compare_names) ==
            variables->items[i])
            list_add(&environment, text_copy(variables->items[i]));
    tdestroy(last_by_name, free_nothing);
    return environment;
}

void spawn_add_locale(struct list *variables)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
    bool is_ascii = locale == NULL || strcmp(nl_langinfo_l(CODESET, locale), "ANSI_X3.4-1968") == 0;
    if (locale != NULL)
        freelocale(locale);
    if (!is_ascii)
        return;

    static const char *const names[] = {"LANG", "LC_CTYPE", "LC_ALL"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (i == 0 || getenv(names[i]) != NULL)
            list_add(variables, text_format("%s=C.UTF-8", names[i]));
}

/*
 * The child. It shares its parent's memory until exec, so nothing here may allocate, take a lock or
 * change a global.
 */

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Lets the program open /dev/stdout. Some versions of gVisor refuse, which is no reason to fail. */
static bool give_pipe(int fd, const struct account *account)
{
    return fchown(fd, account->uid, account->gid) == 0 || errno == EPERM;
}

static bool become_user(const struct spawn_plan *plan)
{
    const struct account *account = plan->account;
    if (!give_pipe(plan->output_fd, account) || !give_pipe(plan->error_fd, account))
        return false;
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    if (!account_drop_privileges(account))
        return false;
    return prctl(PR_SET_PDEATHSIG, death_signal) == 0; /* changing user has cleared it */
}

static bool replace_etc(const char *directory)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return false;
    return mount(directory, "/etc", NULL, MS_BIND, NULL) == 0;
}

/* `more_fds` are first copied to high numbers, since one may have the number that another needs. */
static bool arrange_descriptors(const struct spawn_plan *plan)
{
    const int first = STDERR_FILENO + 1;
    int input_fd = plan->input_fd != STDIN_FILENO ? plan->input_fd : open("/dev/null", O_RDONLY);
    if (input_fd < 0)
        return false;
    if (dup2(input_fd, STDIN_FILENO) < 0 || dup2(plan->output_fd, STDOUT_FILENO) < 0 ||
        dup2(plan->error_fd, STDERR_FILENO) < 0)
        return false;

    int fds[SPAWN_MAX_MORE_FDS];
    int count = 0;
    for (; count < SPAWN_MAX_MORE_FDS && plan->more_fds[count] != 0; count++) {
        fds[count] = fcntl(plan->more_fds[count], F_DUPFD, first + SPAWN_MAX_MORE_FDS);
        if (fds[count] < 0)
            return false;
    }
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], first + i) < 0)
            return false;
    closefrom(first + count);
    return true;
}

static void execute_file(const char *path, char *const *argv, char *const *environment,
                         char **launcher_argv)
{
    if (launcher_argv != NULL)
        oom_launcher_execute(launcher_argv, path, environment);
    else
        execvpe(path, argv, environment);
}

/* Searches the child's PATH, where execvpe would search the parent's. Returns only on failure. */
static void execute(char *const *argv, char *const *environment, char **launcher_argv)
{
    const char *search = "/usr/bin:/bin";
    for (char *const *entry = environment; *entry != NULL; entry++)
        if (text_starts_with(*entry, "PATH="))
            search = *entry + strlen("PATH=");
    if (strchr(argv[0], '/') != NULL) {
        execute_file(argv[0], argv, environment, launcher_argv);
        return;
    }
    int errnum = ENOENT;
    for (const char *end = search; *end != '\0'; search = end + 1) {
        end = strchrnul(search, ':');
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s/%s", (int)(end - search), search,
                 end == search ? "." : "", argv[0]);
        execute_file(path, argv, environment, launcher_argv);
        if (errno != ENOENT && errno != ENOTDIR)
            errnum = errno;
    }
    errno = errnum;
}

/* Returns only on failure. `launcher_argv` is NULL, or from oom_launcher_new_argv. */
static enum step set_up_and_exec(const struct spawn_plan *plan, char *const *environment,
                                 char **launcher_argv)
{
    if (account_is_other(plan->account) && !become_user(plan))
        return STEP_ACCOUNT;
    if (plan->user_namespace_fd != 0 && setns(plan->user_namespace_fd, CLONE_NEWUSER) < 0)
        return STEP_NAMESPACE;
    if (plan->etc_directory != NULL && !replace_etc(plan->etc_directory))
        return STEP_MOUNT;
    if (!arrange_descriptors(plan) ||
        (plan->takes_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return STEP_DESCRIPTORS;
    if (plan->descriptor_limit != NULL)
        setrlimit(RLIMIT_NOFILE, plan->descriptor_limit);
    if (chdir(plan->cwd) < 0)
        return STEP_DIRECTORY;

    reset_signals();
    execute(plan->argv, environment, launcher_argv);
    return STEP_EXEC;
}

static _Noreturn void run_child(const struct spawn_plan *plan, char *const *environment,
                                pid_t parent, volatile struct child_failure *child_failure)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, plan->outlives_parent ? 0 : SIGKILL);
    if (getppid() == parent || plan->outlives_parent) {
        child_failure->step = set_up_and_exec(plan, environment, NULL);
        child_failure->errnum = errno;
    }
    _exit(127);
}

/*
 * The subreaper. It too shares its parent's memory until exec. It starts the leader before that
 * exec, so the plan need not be passed to another program, and both programs load at the same time.
 */

struct subreaper_plan {
    const struct spawn_plan *leader;
    char *const *environment; /* the leader's */
    char **launcher_argv;
    const char *path;
    int socket_fd;
    pid_t parent;
};

/* vfork itself, without the sanitizers' wrapper, which cannot be called inside another vfork. */
extern pid_t nested_vfork(void) __asm__("__vfork") __attribute__((returns_twice));

/*
 * The leader must outlive a killed subreaper, so it sets no parent-death signal, and sends its own
 * pid on the socket.
 */
static pid_t start_leader(const struct subreaper_plan *plan,
                          volatile struct child_failure *child_failure)
{
    pid_t leader = nested_vfork();
    if (leader == 0) {
        setsid();
        send(plan->socket_fd, &(pid_t){getpid()}, sizeof(pid_t), MSG_NOSIGNAL);
        bool needs_launcher =
            plan->leader->is_user_code && !oom_score_set(0, OOM_SCORE_USER_CODE) && errno == EACCES;
        child_failure->step = set_up_and_exec(plan->leader, plan->environment,
                                              needs_launcher ? plan->launcher_argv : NULL);
        child_failure->errnum = errno;
        _exit(127);
    }
    return leader;
}

/* Returns only on failure. */
static void exec_subreaper(const struct subreaper_plan *plan, pid_t leader)
{
    char parent_text[16];
    char leader_text[16];
    snprintf(parent_text, sizeof parent_text, "%d", plan->parent);
    snprintf(leader_text, sizeof leader_text, "%d", leader);
    if (dup2(plan->socket_fd, STDIN_FILENO) < 0)
        return;
    closefrom(STDOUT_FILENO);
    execve(plan->path, (char *[]){"subreaper", parent_text, leader_text, NULL}, (char *[]){NULL});
}

/*
 * A quick leader can send SIGSTOP to the subreaper before the subreaper's exec, for which our
 * parent is waiting. This timer then resumes the subreaper. Exec deletes the timer.
 */
static void start_resume_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL);
}

static _Noreturn void run_subreaper(const struct subreaper_plan *plan,
                                    volatile struct child_failure *child_failure)
{
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* this signal wakes even a subreaper that is stopped */
    if (access(plan->path, X_OK) < 0) {
        *child_failure = (struct child_failure){STEP_SUBREAPER, errno};
        _exit(127);
    }
    start_resume_timer();
    pid_t leader = start_leader(plan, child_failure);
    if (leader < 0) {
        *child_failure = (struct child_failure){STEP_FORK, errno};
        _exit(127);
    }
    if (child_failure->step == STEP_NONE) {
        exec_subreaper(plan, leader);
        *child_failure = (struct child_failure){STEP_SUBREAPER, errno};
        processes_signal_group(leader, SIGKILL);
    }
    waitpid(leader, NULL, 0);
    _exit(127);
}

/* The parent. */

/*
 * Uses vfork, because fork copies the page tables, which takes longer than running a small program.
 */
static pid_t start_child(const struct spawn_plan *plan, char *const *environment,
                         volatile struct child_failure *child_failure)
{
    pid_t parent = getpid();
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        run_child(plan, environment, parent, child_failure); /* NOLINT(clang-analyzer-unix.Vfork) */
    return child;
}

static bool describe_failure(const struct spawn_plan *plan, struct child_failure child_failure,
                             struct error *err)
{
    errno = child_failure.errnum;
    if (child_failure.step == STEP_FORK)
        return error_errno(err, "cannot start %s", plan->argv[0]);
    if (child_failure.step == STEP_NAMESPACE)
        return error_errno(err, "cannot put %s in its user namespace", plan->argv[0]);
    if (child_failure.step == STEP_MOUNT)
        return error_errno(err, "cannot mount an /etc for %s", plan->argv[0]);
    if (child_failure.step == STEP_ACCOUNT)
        return error_errno(err, "cannot become the user %u", plan->account->uid);
    if (child_failure.step == STEP_DIRECTORY)
        return error_set(err, ERROR_INVALID, "cannot enter %s: %s", plan->cwd, strerror(errno));
    if (child_failure.step == STEP_EXEC && errno == E2BIG)
        return error_set(
            err, ERROR_INVALID,
            "cannot run %s: an argument or variable is over Linux's 128 KiB, or all of "
            "them are too many",
            plan->argv[0]);
    if (child_failure.step == STEP_EXEC)
        return error_errno(err, "cannot run %s", plan->argv[0]);
    return error_errno(err, "cannot set up the descriptors of %s", plan->argv[0]);
}

bool spawn(const struct spawn_plan *plan, pid_t *pid, struct error *err)
{
    AUTO(list_free) struct list environment = make_environment(plan->variables);
    char *const *entries = environment.items != NULL ? environment.items : (char *[]){NULL};
    volatile struct child_failure child_failure = {STEP_NONE, 0};

    /* Until it has reset them, the child must not run our signal handlers. */
    BLOCK_SIGNALS();
    pid_t child = start_child(plan, entries, &child_failure);
    if (child < 0)
        return error_errno(err, "cannot start %s", plan->argv[0]);
    if (child_failure.step != STEP_NONE) {
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        return describe_failure(plan, child_failure, err);
    }
    *pid = child;
    return true;
}

static pid_t start_subreaper(const struct subreaper_plan *plan,
                             volatile struct child_failure *child_failure)
{
    BLOCK_SIGNALS();       /* the subreaper keeps them blocked for all of its life */
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        run_subreaper(plan, child_failure); /* NOLINT(clang-analyzer-unix.Vfork) */
    return child;
}

bool spawn_under_subreaper(const struct spawn_plan *plan, const char *subreaper_path,
                           struct spawned_tree *spawned, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start %s", plan->argv[0]);
    AUTO(closep) int ours = ends[0];
    AUTO(closep) int theirs = ends[1];
    AUTO(list_free) struct list environment = make_environment(plan->variables);
    AUTO(freep) char **launcher_argv = oom_launcher_new_argv(subreaper_path, plan->argv);
    const struct subreaper_plan subreaper_plan = {
        .launcher_argv = launcher_argv,
        .leader = plan,
        .environment = environment.items != NULL ? environment.items : (char *[]){NULL},
        .path = subreaper_path,
        .socket_fd = theirs,
        .parent = getpid(),
    };
    volatile struct child_failure child_failure = {STEP_NONE, 0};
    spawned->subreaper = start_subreaper(&subreaper_plan, &child_failure);
    if (spawned->subreaper < 0)
        return error_errno(err, "cannot start %s", plan->argv[0]);
    closep(&theirs);

    ssize_t size = TEMP_FAILURE_RETRY(read(ours, &spawned->leader, sizeof spawned->leader));
    if (child_failure.step == STEP_NONE && size == sizeof spawned->leader) {
        spawned->socket_fd = take_fd(&ours);
        return true;
    }
    TEMP_FAILURE_RETRY(waitpid(spawned->subreaper, NULL, 0));
    if (child_failure.step == STEP_NONE)
        return error_set(err, ERROR_SYSTEM, "%s was killed as it started", plan->argv[0]);
    errno = child_failure.errnum;
    if (child_failure.step == STEP_SUBREAPER)
        return error_errno(err, "cannot run %s", subreaper_path);
    return describe_failure(plan, child_failure, err);
}

static void read_back(int fd, struct buffer *text)
{
    lseek(fd, 0, SEEK_SET);
    system_read(fd, SMALL_FILE_SIZE, text);
}

bool spawn_plan_and_wait(struct spawn_plan plan, struct buffer *output, struct error *err)
{
    static const struct list no_variables = {0};
    AUTO(closep) int output_fd = system_memory_file(span_of(""));
    AUTO(closep) int error_fd = system_memory_file(span_of(""));
    plan.cwd = plan.cwd != NULL ? plan.cwd : ".";
    plan.variables = plan.variables != NULL ? plan.variables : &no_variables;
    plan.output_fd = plan.output_fd != 0 ? plan.output_fd : output_fd;
    plan.error_fd = error_fd;
    pid_t pid;
    siginfo_t info;
    if (!spawn(&plan, &pid, err))
        return false;
    if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED)) < 0)
        return error_errno(err, "cannot wait for %s", plan.argv[0]);
    if (output != NULL)
        read_back(output_fd, output);
    if (info.si_status == 0)
        return true;

    AUTO(buffer_free) struct buffer stderr_text = {0};
    read_back(error_fd, &stderr_text);
    struct span trimmed = span_trim(buffer_span(&stderr_text));
    if (plan.is_own_program && trimmed.size > 0)
        return error_set(err, ERROR_SYSTEM, "%.*s", (int)trimmed.size, trimmed.data);
    AUTO(freep) char *how = exit_status_describe(exit_status_from_siginfo(&info));
    return error_set(err, ERROR_SYSTEM, "%s %s: %.*s", plan.argv[0], how, (int)trimmed.size,
                     trimmed.data);
}

bool spawn_and_wait(char *const *argv, struct buffer *output, struct error *err)
{
    return spawn_plan_and_wait((struct spawn_plan){.argv = argv}, output, err);
}

struct rlimit spawn_raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit;
}
