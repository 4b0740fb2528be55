#include "server/process/spawn.h"

#include "server/process/lineage.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/scoped.h"
#include "support/system.h"

#include <fcntl.h>
#include <grp.h>
#include <langinfo.h>
#include <locale.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum step {
    STEP_NAMESPACE,
    STEP_DESCRIPTORS,
    STEP_ACCOUNT,
    STEP_DIRECTORY,
    STEP_EXEC,
};

/* What a child that failed writes to its parent. */
struct report {
    enum step step;
    int errnum;
};

static bool is_overridden(const char *entry, const struct list *variables, size_t from)
{
    size_t prefix = strcspn(entry, "=") + 1;
    for (size_t i = from; i < variables->count; i++)
        if (strncmp(entry, variables->items[i], prefix) == 0)
            return true;
    return false;
}

static struct list make_environment(const struct list *variables)
{
    struct list environment = {0};
    for (char **entry = environ; *entry != NULL; entry++)
        if (!is_overridden(*entry, variables, 0))
            list_add(&environment, text_copy(*entry));
    for (size_t i = 0; i < variables->count; i++)
        if (!is_overridden(variables->items[i], variables, i + 1))
            list_add(&environment, text_copy(variables->items[i]));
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

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The pipes become the user's, so that /dev/stdout can be opened. */
static bool become_user(const struct account *account)
{
    return fchown(STDOUT_FILENO, account->uid, account->gid) == 0 &&
           fchown(STDERR_FILENO, account->uid, account->gid) == 0 &&
           setgroups((size_t)account->group_count, account->groups) == 0 &&
           setgid(account->gid) == 0 && setuid(account->uid) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0; /* which the change has cleared */
}

/* The further ones go out of the way first, since each may sit where another belongs. */
static bool arrange_descriptors(const struct spawn_plan *plan, int *report_fd)
{
    const int first = STDERR_FILENO + 1;
    int input_fd = plan->input_fd != STDIN_FILENO ? plan->input_fd : open("/dev/null", O_RDONLY);
    if (dup2(input_fd, STDIN_FILENO) < 0 || dup2(plan->output_fd, STDOUT_FILENO) < 0 ||
        dup2(plan->error_fd, STDERR_FILENO) < 0)
        return false;

    int fds[SPAWN_MAX_MORE_FDS + 1];
    int count = 0;
    for (; count < SPAWN_MAX_MORE_FDS && plan->more_fds[count] != 0; count++)
        fds[count] = plan->more_fds[count];
    fds[count] = *report_fd;
    for (int i = 0; i <= count; i++)
        if (fds[i] <= first + count && (fds[i] = fcntl(fds[i], F_DUPFD, first + count + 1)) < 0)
            return false;
    *report_fd = fds[count];
    for (int i = 0; i <= count; i++)
        if (dup3(fds[i], first + i, i == count ? O_CLOEXEC : 0) < 0)
            return false;
    *report_fd = first + count;
    closefrom(*report_fd + 1);
    return true;
}

/* Returns only on failure. The parent has threads, so nothing here may allocate or lock. */
static enum step become(const struct spawn_plan *plan, char **environment, int *report_fd)
{
    if (plan->user_namespace_fd != 0 && setns(plan->user_namespace_fd, CLONE_NEWUSER) < 0)
        return STEP_NAMESPACE;
    if (!arrange_descriptors(plan, report_fd) ||
        (plan->takes_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
        return STEP_DESCRIPTORS;
    if (plan->descriptor_limit != NULL)
        setrlimit(RLIMIT_NOFILE, plan->descriptor_limit);
    if (plan->mark != 0)
        lineage_take_mark(plan->mark);
    if (account_is_other(plan->account) && !become_user(plan->account))
        return STEP_ACCOUNT;
    if (chdir(plan->cwd) < 0)
        return STEP_DIRECTORY;

    reset_signals();
    environ = environment; /* execvp searches the new PATH */
    execvp(plan->argv[0], plan->argv);
    return STEP_EXEC;
}

static _Noreturn void run_child(const struct spawn_plan *plan, char **environment, int report_fd,
                                pid_t parent)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) {
        struct report report = {.step = become(plan, environment, &report_fd)};
        report.errnum = errno;
        TEMP_FAILURE_RETRY(write(report_fd, &report, sizeof report));
    }
    _exit(127);
}

static bool explain(const struct spawn_plan *plan, struct report report, struct error *err)
{
    errno = report.errnum;
    if (report.step == STEP_NAMESPACE)
        return error_errno(err, "cannot put %s in its user namespace", plan->argv[0]);
    if (report.step == STEP_ACCOUNT)
        return error_errno(err, "cannot become the user %u", plan->account->uid);
    if (report.step == STEP_DIRECTORY)
        return error_errno(err, "cannot enter %s", plan->cwd);
    if (report.step == STEP_EXEC)
        return error_errno(err, "cannot run %s", plan->argv[0]);
    return error_errno(err, "cannot set up the descriptors of %s", plan->argv[0]);
}

bool spawn(const struct spawn_plan *plan, pid_t *pid, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", plan->argv[0]);
    AUTO(closep) int reader = ends[0];
    AUTO(closep) int writer = ends[1];
    AUTO(list_free) struct list environment = make_environment(plan->variables);

    /* Until it has reset them, the child must not run our signal handlers. */
    BLOCK_SIGNALS();
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        run_child(plan, environment.items, writer, parent);
    if (child < 0)
        return error_errno(err, "cannot start %s", plan->argv[0]);

    closep(&writer);
    struct report report;
    if (TEMP_FAILURE_RETRY(read(reader, &report, sizeof report)) == sizeof report) {
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        return explain(plan, report, err);
    }
    *pid = child;
    return true;
}

static void read_back(int fd, struct buffer *text)
{
    lseek(fd, 0, SEEK_SET);
    system_read(fd, SMALL_FILE_SIZE, text);
}

bool spawn_and_wait(char *const *argv, struct buffer *output, struct error *err)
{
    AUTO(closep) int output_fd = system_memory_file(span_of(""));
    AUTO(closep) int error_fd = system_memory_file(span_of(""));
    const struct spawn_plan plan = {argv, ".", &(struct list){0}, .output_fd = output_fd,
                                    .error_fd = error_fd};
    pid_t pid;
    siginfo_t info;
    if (!spawn(&plan, &pid, err))
        return false;
    if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, &info, WEXITED)) < 0)
        return error_errno(err, "cannot wait for %s", argv[0]);
    read_back(output_fd, output);
    if (info.si_status == 0)
        return true;

    AUTO(buffer_free) struct buffer complaint = {0};
    read_back(error_fd, &complaint);
    struct span said = span_trim(buffer_span(&complaint));
    AUTO(freep) char *how = ending_describe(ending_of(&info));
    return error_set(err, ERROR_SYSTEM, "%s %s: %.*s", argv[0], how, (int)said.size, said.data);
}

struct rlimit spawn_raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit;
}
