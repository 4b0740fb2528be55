/* Tests a kernel whose process is adopted. The wire tests cover kernels that are spawned. */
#include "protocol/scan.h"
#include "protocol/session.h"
#include "server/supervisor/kernel.h"
#include "support/tests/testing.h"

#include <signal.h>
#include <sys/wait.h>
#include <zmq.h>

/* Runs a kernel that echoes requests, sends no iopub_welcome, and reports idle before replying. */
static int run_fake_kernel(const char *connection_file)
{
    struct connection connection;
    struct session session;
    struct error err;
    if (!connection_load(connection_file, &connection, &err))
        return 1;
    session_init(&session, &connection);
    void *context = zmq_ctx_new();
    void *shell = zmq_socket(context, ZMQ_ROUTER);
    void *iopub = zmq_socket(context, ZMQ_PUB);
    zmq_bind(shell, connection_endpoint(&connection, CHANNEL_SHELL));
    zmq_bind(iopub, connection_endpoint(&connection, CHANNEL_IOPUB));

    for (;;) {
        AUTO(message_freep) struct message *request = NULL;
        zmq_poll(&(zmq_pollitem_t){.socket = shell, .events = ZMQ_POLLIN}, 1, -1);
        if (message_receive(shell, &session.signer, &request, &err) != RECEIVE_OK)
            continue;
        struct message note = {.parent = request->header};
        struct message idle = {.parent = request->header,
                               .content = span_of("{\"execution_state\":\"idle\"}")};
        struct message reply = {
            .route = request->route, .parent = request->header, .content = request->content};
        bool is_probe = scan_is(message_type(request), "kernel_info_request");
        const char *reply_type = is_probe ? "kernel_info_reply" : "reply";
        if (!session_send(&session, iopub, "note", note, &err))
            return 1;
        if (!session_send(&session, iopub, "status", idle, &err))
            return 1;
        if (!session_send(&session, shell, reply_type, reply, &err))
            return 1;
    }
}

/* Starts the fake kernel as an orphaned grandchild, like a kernel forked by another kernel. */
static pid_t start_orphan(const char *connection_file)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t middle = fork();
    if (middle == 0) {
        if (fork() == 0) {
            pid_t pid = setsid();
            if (write(ends[1], &pid, sizeof pid) == sizeof pid)
                execl("/proc/self/exe", "orphan", connection_file, NULL);
        }
        _exit(0);
    }
    pid_t pid = 0;
    assert_int_equal(read(ends[0], &pid, sizeof pid), sizeof pid);
    assert_int_equal(waitpid(middle, NULL, 0), middle);
    return pid;
}

static void on_ready(void *event_log)
{
    buffer_add_text(event_log, "ready;");
}

static void on_output(void *event_log, const struct message *message)
{
    buffer_add_text(event_log, "output;");
}

static void on_finished(void *event_log, struct span reply)
{
    buffer_printf(event_log, "finished %.*s;", (int)reply.size, reply.data);
}

static void on_died(void *event_log, const char *why)
{
    buffer_printf(event_log, "%s;", why);
}

/* Runs the loop until the callbacks have logged as much text as `expected`, and compares. */
static void expect_events(struct event_base *base, struct buffer *event_log, const char *expected)
{
    while (event_log->size < strlen(expected))
        event_base_loop(base, EVLOOP_ONCE);
    assert_span(buffer_span(event_log), expected);
    buffer_clear(event_log);
}

static void test_an_adopted_process_serves_and_is_reaped(void **state)
{
    static const struct kernel_observer observer = {
        .ready = on_ready, .output = on_output, .finished = on_finished, .died = on_died};
    struct event_base *base = event_base_new();
    struct supervisor supervisor;
    struct kernel *kernel;
    struct error err;
    AUTO(buffer_free) struct buffer event_log = {0};
    assert_true(supervisor_init(&supervisor, base, SUPERVISOR_DEFAULTS, &err));
    assert_true(kernel_new(&supervisor, (struct kernel_options){.transport = TRANSPORT_IPC},
                           &observer, &event_log, &kernel, &err));

    assert_false(kernel_adopt(kernel, getppid(), KERNEL_START_DEADLINE_MS, &err));
    pid_t pid = start_orphan(kernel_connection_file(kernel));
    assert_true(kernel_adopt(kernel, pid, KERNEL_START_DEADLINE_MS, &err));
    expect_events(base, &event_log, "ready;");

    kernel_request(kernel, "echo_request", (struct message){.content = span_of("{\"n\":1}")});
    assert_false(kernel_is_idle(kernel));
    expect_events(base, &event_log, "output;finished {\"n\":1};");
    assert_true(kernel_is_idle(kernel));

    kill(pid, SIGTERM);
    expect_events(base, &event_log, "was killed by signal 15 (SIGTERM, Terminated);");
    assert_int_equal(kill(pid, 0), -1);

    kernel_free(kernel);
    supervisor_release(&supervisor);
    event_base_free(base);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_fake_kernel(argv[1]);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_adopted_process_serves_and_is_reaped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
