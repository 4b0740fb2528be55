#include "common/process/worker_pool.h"
#include "support/tests/testing.h"

#include <poll.h>
#include <sys/eventfd.h>

enum {
    PATIENCE_MS = 10000
};

struct gated {
    struct chore chore;
    int gate_fd;
    bool has_succeeded;
};

static bool await_gate(struct chore *chore, struct error *err)
{
    struct pollfd gate = {CONTAINER_OF(chore, struct gated, chore)->gate_fd, .events = POLLIN};
    return poll(&gate, 1, PATIENCE_MS) == 1;
}

static bool open_gate(struct chore *chore, struct error *err)
{
    return eventfd_write(CONTAINER_OF(chore, struct gated, chore)->gate_fd, 1) == 0;
}

static void on_done(struct chore *chore, const struct error *err)
{
    CONTAINER_OF(chore, struct gated, chore)->has_succeeded = err == NULL;
}

static void test_an_urgent_chore_passes_those_that_are_stuck(void **state)
{
    AUTO(closep) int gate_fd = eventfd(0, EFD_CLOEXEC);
    struct workers workers;
    chores_init(&workers, event_base_new());
    struct gated all[40];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bool is_last = i + 1 == COUNT_OF(all);
        all[i] = (struct gated){
            .chore = {is_last ? open_gate : await_gate, on_done, .is_urgent = is_last},
            .gate_fd = gate_fd,
        };
        worker_pool_submit(&workers, &all[i].chore);
    }
    worker_pool_drain(&workers);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert_true(all[i].has_succeeded);
    event_base_free(workers.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_urgent_chore_passes_those_that_are_stuck),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
