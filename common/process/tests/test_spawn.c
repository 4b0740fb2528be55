#include "common/process/spawn.h"
#include "support/tests/testing.h"

#include <signal.h>
#include <sys/wait.h>

static void test_a_child_inherits_nothing_of_ours(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(dup2(ends[1], 40), 40);
    signal(SIGPIPE, SIG_IGN);
    setenv("SHADE", "grey", 1);
    AUTO(list_free) struct list variables = {0};
    setenv("SHAD", "kept", 1);
    LIST_ADD(&variables, "SHADE=teal", "SHADES=two", "SHADE=plum");

    char script[] = "echo $SHAD $SHADES $SHADE $(pwd -P) $(ulimit -n) $(wc -c)"
                    " $(grep SigIgn /proc/$$/status)"
                    " $(test -e /proc/$$/fd/40 || echo closed)"
                    " $(test $(cut -d' ' -f6 /proc/$$/stat) = $$ && echo leader)";
    const struct spawn_plan plan = {
        .argv = (char *[]){"sh", "-c", script, NULL},
        .cwd = "/",
        .variables = &variables,
        .error_fd = ends[1],
        .output_fd = ends[1],
        .descriptor_limit = &(struct rlimit){77, 77},
    };
    pid_t pid;
    struct error err;
    assert_true(spawn(&plan, &pid, &err));
    assert_int_equal(waitpid(pid, NULL, 0), pid);
    char line[256] = "";
    assert_true(read(ends[0], line, sizeof line - 1) > 0);
    assert_contains(line, "kept two plum / 77 0 SigIgn: ");
    assert_contains(line, "0000 closed leader\n");
}

static void test_a_failed_start_names_its_step_and_leaves_no_child(void **state)
{
    struct spawn_plan plan = {
        .argv = (char *[]){"no-such-program", NULL},
        .cwd = "/no/such/directory",
        .variables = &(struct list){0},
        .output_fd = STDERR_FILENO,
        .error_fd = STDERR_FILENO,
    };
    pid_t pid;
    struct error err;
    assert_false(spawn(&plan, &pid, &err));
    assert_string_equal(err.text, "cannot enter /no/such/directory: No such file or directory");
    plan.cwd = "/";
    assert_false(spawn(&plan, &pid, &err));
    assert_contains(err.text, "cannot run no-such-program: ");
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_child_inherits_nothing_of_ours),
        cmocka_unit_test(test_a_failed_start_names_its_step_and_leaves_no_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
