#include "common/process/worker_pool.h"
#include "support/tests/testing.h"

#include <poll.h>
#include <sys/eventfd.h>

enum {
    PATIENCE_MS = 10000
};

struct gated {
    struct work work;
    int gate_fd;
    bool has_succeeded;
};

static bool await_gate(struct work *work, struct error *err)
{
    struct pollfd gate = {CONTAINER_OF(work, struct gated, work)->gate_fd, .events = POLLIN};
    return poll(&gate, 1, PATIENCE_MS) == 1;
}

static bool open_gate(struct work *work, struct error *err)
{
    return eventfd_write(CONTAINER_OF(work, struct gated, work)->gate_fd, 1) == 0;
}

static void on_done(struct work *work, const struct error *err)
{
    CONTAINER_OF(work, struct gated, work)->has_succeeded = err == NULL;
}

static void test_blocked_queues_do_not_hold_up_another(void **state)
{
    AUTO(closep) int gate_fd = eventfd(0, EFD_CLOEXEC);
    struct event_base *base = event_base_new();
    struct worker_pool *workers = worker_pool_new(base);
    const enum work_queue_name blocked[] = {WORK_QUEUE_FILES, WORK_QUEUE_WATCHES};
    struct gated all[80];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bool is_last = i + 1 == COUNT_OF(all);
        all[i] = (struct gated){
            .work = {is_last ? open_gate : await_gate, on_done,
                     .queue = is_last ? WORK_QUEUE_PROCESSES : blocked[i % 2]},
            .gate_fd = gate_fd,
        };
        worker_pool_submit(workers, &all[i].work);
    }
    worker_pool_drain(workers);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        assert_true(all[i].has_succeeded);
    worker_pool_free(workers);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_blocked_queues_do_not_hold_up_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
