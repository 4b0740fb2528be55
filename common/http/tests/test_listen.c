#include "common/http/listen.h"
#include "protocol/runtime_dir.h"
#include "support/tests/testing.h"

#include <sys/socket.h>

enum {
    STARTING_KERNELS = 40,
    PICKS = 2000 /* at least one pick in 150 meets a port of theirs */
};

static void test_a_picked_port_is_not_one_that_a_starting_kernel_will_bind(void **state)
{
    struct error err;
    struct runtime_dir *kernels[STARTING_KERNELS];
    static bool is_held[UINT16_MAX + 1];
    for (int i = 0; i < STARTING_KERNELS; i++) {
        assert_true(runtime_dir_create(TRANSPORT_TCP, SIGNATURE_SHA256, &kernels[i], &err));
        for (int channel = 0; channel < CHANNEL_COUNT; channel++)
            is_held[runtime_dir_connection(kernels[i])->ports[channel]] = true;
    }

    int stolen = 0;
    for (int i = 0; i < PICKS; i++) {
        struct listeners listeners;
        assert_true(listeners_bind(&listeners, "localhost", 0, "--port", &err));
        stolen += is_held[listeners.port];
        listeners_close(&listeners);
    }
    for (int i = 0; i < STARTING_KERNELS; i++)
        runtime_dir_free(kernels[i]);
    assert_int_equal(stolen, 0);
}

/* The side that closes first keeps the connection in TIME_WAIT. */
static void serve_and_hang_up(const struct listeners *listeners)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    assert_int_equal(getsockname(listeners->fds[0], (struct sockaddr *)&address, &size), 0);
    AUTO(closep) int client = socket(address.ss_family, SOCK_STREAM, 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, size), 0);
    assert_int_equal(close(accept(listeners->fds[0], NULL, NULL)), 0);
}

static void test_a_picked_port_can_be_named_as_soon_as_it_is_given_up(void **state)
{
    struct error err;
    struct listeners listeners;
    assert_true(listeners_bind(&listeners, "localhost", 0, "--port", &err));
    assert_true(listeners_listen(&listeners, &err));
    serve_and_hang_up(&listeners);
    listeners_close(&listeners);

    assert_true(listeners_bind(&listeners, "localhost", listeners.port, "--port", &err));
    listeners_close(&listeners);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_picked_port_is_not_one_that_a_starting_kernel_will_bind),
        cmocka_unit_test(test_a_picked_port_can_be_named_as_soon_as_it_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
