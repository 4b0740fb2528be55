#include "support/log.h"
#include "support/processes.h"
#include "support/scoped.h"
#include "support/system.h"
#include "support/tests/testing.h"

#include <poll.h>
#include <sys/wait.h>

static void test_errors_gain_context_on_the_way_up(void **state)
{
    struct error err;
    errno = ENOENT;
    assert_false(error_errno(&err, "cannot open %s", "x"));
    assert_false(error_wrap(&err, "step %d", 2));
    assert_string_equal(err.text, "step 2: cannot open x: No such file or directory");
}

static void test_a_long_error_is_cut_and_not_overrun(void **state)
{
    struct error err;
    error_set(&err, ERROR_INVALID, "%5000s", "cause");
    error_wrap(&err, "%5000s", "context");
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
}

static void test_printf_appends_text_of_any_length(void **state)
{
    for (int width = 1; width < 600; width++) {
        AUTO(buffer_free) struct buffer buffer = {0};
        buffer_add_text(&buffer, "<");
        buffer_printf(&buffer, "%*s", width, ">");
        assert_int_equal(buffer.size, width + 1);
        assert_int_equal(buffer.data[width], '>');
    }
}

static void test_text_cannot_forge_a_log_line(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    log_to(ends[1], "name %s", "a\ncellrun: b\033[2J");
    char line[128] = "";
    assert_true(read(ends[0], line, sizeof line - 1) > 0);
    assert_string_equal(line, "cellrun: name a\\ncellrun: b\\x1b[2J\n");
}

static void kill_when_ready(pid_t leader, int ready_fd)
{
    if (read(ready_fd, &(char){0}, 1) == 1)
        processes_signal_session(leader, SIGKILL);
}

/*
 * Kills a session once `job` is ready, and checks that no process still holds `held_fd` or wrote to
 * it.
 */
static void check_kill(void (*job)(int ready_fd, int held_fd), bool is_from_inside)
{
    int held[2], ready[2];
    assert_int_equal(pipe(held), 0);
    assert_int_equal(pipe(ready), 0);
    pid_t leader = fork();
    if (leader == 0) {
        setsid();
        if (fork() == 0)
            job(ready[1], held[1]);
        else if (is_from_inside)
            kill_when_ready(getpid(), ready[0]);
        sleep(20);
        _exit(0);
    }
    close(held[1]);
    if (!is_from_inside)
        kill_when_ready(leader, ready[0]);

    struct pollfd end = {.fd = held[0], .events = POLLIN};
    assert_int_equal(poll(&end, 1, 10000), 1);
    assert_int_equal(end.revents, POLLHUP);
    assert_int_equal(waitpid(leader, NULL, 0), leader);
    close(held[0]);
    close(ready[0]);
    close(ready[1]);
}

static void fork_into_new_groups(int ready_fd, int held_fd)
{
    setpgid(0, 0);
    for (int i = 0; i < 200; i++) {
        if (fork() == 0) {
            setpgid(0, 0);
            return;
        }
        if (i == 20)
            system_write(ready_fd, span_of("!"));
    }
}

static void test_a_kill_ends_a_session_that_is_forking(void **state)
{
    for (int round = 0; round < 20; round++)
        check_kill(fork_into_new_groups, round % 2 == 0);
}

/* A writer, many processes that stand by, and a reader that reports the end of its input. */
static void run_pipeline(int ready_fd, int held_fd)
{
    signal(SIGHUP, SIG_IGN); /* as under nohup: it then survives being orphaned while stopped */
    int data[2];
    if (pipe(data) < 0 || fork() != 0)
        return;
    close(data[1]);
    for (int i = 0; i < 100; i++)
        if (fork() == 0)
            return;
    if (fork() != 0)
        return;
    system_write(ready_fd, span_of("!"));
    if (read(data[0], &(char){0}, 1) == 0)
        system_write(held_fd, span_of("!"));
}

static void run_pipeline_in_new_group(int ready_fd, int held_fd)
{
    setpgid(0, 0);
    run_pipeline(ready_fd, held_fd);
}

static void test_a_killed_pipeline_does_not_go_on(void **state)
{
    for (int round = 0; round < 6; round++) {
        check_kill(run_pipeline, round % 2 == 0);
        check_kill(run_pipeline_in_new_group, round % 2 == 0);
    }
}

/* Runs in a new session, with a signal that harms nothing, in case a guard fails. */
static void test_an_unset_pid_signals_nothing(void **state)
{
    pid_t child = fork();
    if (child == 0) {
        setsid();
        BLOCK_SIGNALS();
        bool was_sent = processes_signal_one(0, SIGURG) || processes_signal_group(0, SIGURG) ||
                        processes_signal_one(-1, 0) || processes_signal_group(1, 0) ||
                        processes_signal_group(-1, 0);
        processes_signal_session(0, SIGURG);
        sigset_t pending;
        sigpending(&pending);
        _exit(was_sent || sigismember(&pending, SIGURG));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_errors_gain_context_on_the_way_up),
        cmocka_unit_test(test_a_long_error_is_cut_and_not_overrun),
        cmocka_unit_test(test_printf_appends_text_of_any_length),
        cmocka_unit_test(test_text_cannot_forge_a_log_line),
        cmocka_unit_test(test_a_kill_ends_a_session_that_is_forking),
        cmocka_unit_test(test_a_killed_pipeline_does_not_go_on),
        cmocka_unit_test(test_an_unset_pid_signals_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
