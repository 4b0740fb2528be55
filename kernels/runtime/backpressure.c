#include "kernels/runtime/backpressure.h"

#include "support/system.h"

#include <sys/param.h>

enum {
    /* The queue is polled, at intervals that grow with the wait so that a long wait costs no CPU.
     */
    MIN_DELAY_US = 200,
    MAX_DELAY_US = 20000,
    WAIT_PER_DELAY = 8,

    /* What an interrupted cell may print without waiting: its traceback, and its clean-up. */
    EASED_SIZE = 8 * 1024 * 1024,

    /*
     * After an interrupt, other threads are slowed down instead of stopped. They may hold something
     * that the cell needs in order to end, such as Python's GIL, or room in the stdout pipe.
     */
    EASED_WAIT_US = 5000,
};

void backpressure_ease(struct backpressure *backpressure)
{
    backpressure->is_eased = true;
}

void backpressure_restore(struct backpressure *backpressure)
{
    backpressure->is_eased = false;
    backpressure->size_when_eased = 0;
}

static bool is_main_thread(const struct backpressure *backpressure)
{
    return pthread_equal(pthread_self(), backpressure->main_thread) != 0;
}

static bool is_excused(const struct backpressure *backpressure, int64_t waited_us)
{
    if (!backpressure->is_eased)
        return false;
    if (is_main_thread(backpressure))
        return backpressure->size_when_eased < EASED_SIZE;
    return waited_us >= EASED_WAIT_US;
}

long backpressure_delay_us(const struct backpressure *backpressure, struct channels *channels,
                           int64_t since_us)
{
    if (!channels_are_backed_up(channels))
        return 0;
    int64_t waited_us = system_monotonic_us() - since_us;
    if (is_excused(backpressure, waited_us))
        return 0;
    return MIN(MAX(waited_us / WAIT_PER_DELAY, MIN_DELAY_US), MAX_DELAY_US);
}

void backpressure_wait(struct backpressure *backpressure, struct channels *channels, size_t size)
{
    if (!channels_are_backed_up(channels))
        return;

    /* The write that an interrupt finds in progress is not counted, as it may have any size. */
    bool was_eased = backpressure->is_eased;
    int64_t since_us = system_monotonic_us();
    for (long delay_us; (delay_us = backpressure_delay_us(backpressure, channels, since_us)) > 0;)
        usleep((useconds_t)delay_us);
    if (was_eased && is_main_thread(backpressure))
        backpressure->size_when_eased += size;
}
