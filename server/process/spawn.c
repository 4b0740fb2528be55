#include "server/process/spawn.h"

#include "server/process/lineage.h"
#include "support/memory.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <grp.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    REPORT_FD = STDERR_FILENO + 1
};

enum step {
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

/* Returns only on failure. The parent has threads, so nothing here may allocate or lock. */
static enum step become(const struct spawn_plan *plan, char **environment, int *report_fd)
{
    int input_fd = plan->input_fd != STDIN_FILENO ? plan->input_fd : open("/dev/null", O_RDONLY);
    if (dup2(input_fd, STDIN_FILENO) < 0 || dup2(plan->output_fd, STDOUT_FILENO) < 0 ||
        dup2(plan->error_fd, STDERR_FILENO) < 0 ||
        (plan->takes_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) ||
        (*report_fd != REPORT_FD && dup3(*report_fd, REPORT_FD, O_CLOEXEC) < 0))
        return STEP_DESCRIPTORS;
    *report_fd = REPORT_FD;
    closefrom(REPORT_FD + 1);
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
