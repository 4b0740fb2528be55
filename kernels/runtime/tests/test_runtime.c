/*
 * Tests the runtime as a Jupyter client sees it. Each test runs this same program again, as a
 * kernel with the mock engine, and talks to that kernel over ZeroMQ.
 */
#include "kernels/runtime/tests/mock_engine.h"
#include "protocol/runtime_dir.h"
#include "protocol/scan.h"
#include "protocol/session.h"
#include "support/tests/testing.h"

#include <zmq.h>

enum {
    RECEIVE_TIMEOUT_MS = 20000
};

struct client {
    struct runtime_dir *runtime_dir;
    pid_t pid;
    struct session session;
    void *context;
    void *sockets[CHANNEL_COUNT];
};

static void await_readable(struct client *client, enum channel_name channel)
{
    zmq_pollitem_t item = {.socket = client->sockets[channel], .events = ZMQ_POLLIN};
    assert_int_equal(zmq_poll(&item, 1, RECEIVE_TIMEOUT_MS), 1);
}

static struct message *receive(struct client *client, enum channel_name channel)
{
    await_readable(client, channel);
    struct message *message = NULL;
    struct error err;
    assert_int_equal(
        message_receive(client->sockets[channel], &client->session.signer, &message, &err),
        RECEIVE_OK);
    return message;
}

static void request(struct client *client, enum channel_name channel, const char *type,
                    const char *content)
{
    struct error err;
    assert_true(session_send(&client->session, client->sockets[channel], type,
                             (struct message){.content = span_of(content)}, &err));
}

/* Asserts that the next message on the channel has this type, and contains content_part. */
static void expect(struct client *client, enum channel_name channel, const char *type,
                   const char *content_part)
{
    AUTO(message_freep) struct message *message = receive(client, channel);
    assert_true(scan_is(message_type(message), type));
    AUTO(freep) char *content = strndup(message->content.data, message->content.size);
    assert_contains(content, content_part);
}

/* Asserts that the next stream messages add up to `expected`. Skips other iopub messages. */
static void expect_text(struct client *client, const char *expected)
{
    AUTO(buffer_free) struct buffer text = {0};
    while (text.size < strlen(expected)) {
        AUTO(message_freep) struct message *message = receive(client, CHANNEL_IOPUB);
        scan_decode(scan_member(message->content, "text"), &text);
    }
    assert_span(buffer_span(&text), expected);
}

/* Reaps the kernel, and returns its wait status. */
static int await_exit(struct client *client)
{
    int status = 0;
    assert_int_equal(waitpid(client->pid, &status, 0), client->pid);
    client->pid = 0;
    return status;
}

static int client_start(void **state)
{
    static const int types[CHANNEL_COUNT] = {ZMQ_DEALER, ZMQ_DEALER, ZMQ_SUB, ZMQ_DEALER, ZMQ_REQ};
    struct client *client = NEW(struct client);
    *state = client;
    struct error err;
    assert_true(runtime_dir_create(TRANSPORT_IPC, SIGNATURE_SHA256, &client->runtime_dir, &err));
    fflush(NULL);
    client->pid = fork();
    if (client->pid == 0) {
        execl("/proc/self/exe", "mock", runtime_dir_connection_file(client->runtime_dir), NULL);
        _exit(127);
    }

    const struct connection *connection = runtime_dir_connection(client->runtime_dir);
    session_init(&client->session, connection);
    client->context = zmq_ctx_new();
    zmq_ctx_set(client->context, ZMQ_BLOCKY, 0);
    for (enum channel_name name = 0; name < CHANNEL_COUNT; name++) {
        AUTO(freep) char *endpoint = connection_endpoint(connection, name);
        client->sockets[name] = zmq_socket(client->context, types[name]);
        zmq_connect(client->sockets[name], endpoint);
    }
    zmq_setsockopt(client->sockets[CHANNEL_IOPUB], ZMQ_SUBSCRIBE, "", 0);
    expect(client, CHANNEL_IOPUB, "iopub_welcome", "\"subscription\":\"\"");
    return 0;
}

static int client_stop(void **state)
{
    AUTO(freep) struct client *client = *state;
    if (client->pid != 0) {
        request(client, CHANNEL_CONTROL, "shutdown_request", "{\"restart\":true}");
        expect(client, CHANNEL_CONTROL, "shutdown_reply", "\"restart\":true");
        assert_int_equal(await_exit(client), 0);
    }
    for (size_t i = 0; i < CHANNEL_COUNT; i++)
        zmq_close(client->sockets[i]);
    runtime_dir_free(client->runtime_dir);
    return zmq_ctx_term(client->context);
}

static void test_a_cell_is_framed_by_busy_and_idle(void **state)
{
    request(*state, CHANNEL_SHELL, "execute_request", "{\"code\":\"\\u00e9\\n\"}");
    expect(*state, CHANNEL_IOPUB, "status", "busy");
    expect(*state, CHANNEL_IOPUB, "execute_input", "\"execution_count\":1");
    expect(*state, CHANNEL_IOPUB, "stream", "{\"name\":\"stdout\",\"text\":\"\\u00e9\\n\"}");
    expect(*state, CHANNEL_IOPUB, "status", "idle");
    expect(*state, CHANNEL_SHELL, "execute_reply", "{\"execution_count\":1,\"status\":\"ok\"}");

    request(*state, CHANNEL_SHELL, "execute_request", "{\"code\":\"\",\"silent\":true}");
    expect(*state, CHANNEL_IOPUB, "status", "busy");
    expect(*state, CHANNEL_IOPUB, "status", "idle");
    expect(*state, CHANNEL_SHELL, "execute_reply", "\"execution_count\":1");
}

static void test_writes_descriptors_and_children_stay_in_order(void **state)
{
    request(*state, CHANNEL_SHELL, "execute_request", "{\"code\":\"mix\"}");
    expect_text(*state, "a\nb\nc\nd\ne\nf\ng\n");
}

static void test_output_control_and_heartbeat_work_while_a_cell_blocks(void **state)
{
    struct client *client = *state;
    request(client, CHANNEL_SHELL, "execute_request", "{\"code\":\"wait\"}");
    expect_text(client, "waiting");

    char echo[8] = "";
    zmq_send(client->sockets[CHANNEL_HEARTBEAT], "ping", 4, 0);
    await_readable(client, CHANNEL_HEARTBEAT);
    zmq_recv(client->sockets[CHANNEL_HEARTBEAT], echo, sizeof echo, 0);
    assert_string_equal(echo, "ping");

    request(client, CHANNEL_CONTROL, "kernel_info_request", "{}");
    expect(client, CHANNEL_CONTROL, "kernel_info_reply", "\"banner\":\"mock\"");
    request(client, CHANNEL_CONTROL, "interrupt_request", "{}");
    expect(client, CHANNEL_CONTROL, "interrupt_reply", "ok");
    expect(client, CHANNEL_SHELL, "execute_reply", "ok");
}

static void test_output_survives_a_fatal_signal(void **state)
{
    request(*state, CHANNEL_SHELL, "execute_request", "{\"code\":\"abort\"}");
    expect_text(*state, "last words");
    int status = await_exit(*state);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static void test_output_survives_exit(void **state)
{
    request(*state, CHANNEL_SHELL, "execute_request", "{\"code\":\"exit\"}");
    expect_text(*state, "last words");
    assert_int_equal(WEXITSTATUS(await_exit(*state)), 3);
}

static void test_forged_and_unknown_requests_get_no_reply(void **state)
{
    struct client *client = *state;
    struct signer real = client->session.signer;
    signer_init(&client->session.signer, SIGNATURE_SHA256, span_of("guess"));
    request(client, CHANNEL_SHELL, "execute_request", "{\"code\":\"abort\"}");
    client->session.signer = real;
    request(client, CHANNEL_SHELL, "no_such_request", "{}");
    request(client, CHANNEL_SHELL, "kernel_info_request", "{}");
    expect(client, CHANNEL_SHELL, "kernel_info_reply", "\"implementation\":\"cellrun\"");
}

#define client_test(test) cmocka_unit_test_setup_teardown(test, client_start, client_stop)

int main(int argc, char **argv)
{
    if (argc > 1)
        mock_serve(argv[1]);

    const struct CMUnitTest tests[] = {
        client_test(test_a_cell_is_framed_by_busy_and_idle),
        client_test(test_writes_descriptors_and_children_stay_in_order),
        client_test(test_output_control_and_heartbeat_work_while_a_cell_blocks),
        client_test(test_output_survives_a_fatal_signal),
        client_test(test_output_survives_exit),
        client_test(test_forged_and_unknown_requests_get_no_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
