#include "gateway/sandboxes/samples.h"

#include "support/system.h"

#include <fcntl.h>

enum {
    MIN_SAMPLE_INTERVAL_MS = 200 /* Linux counts processor time in steps of 10 ms */
};

static double cpu_percent_between(const struct sandbox_sample *earlier,
                                  const struct sandbox_sample *later)
{
    double used_s = later->usage.processes.cpu_seconds - earlier->usage.processes.cpu_seconds;
    int64_t elapsed_ms = later->unix_ms - earlier->unix_ms;
    if (used_s <= 0 || elapsed_ms <= 0)
        return 0;
    return 100 * 1000 * used_s / (double)elapsed_ms;
}

/* Measuring opens two files at a time, and takes a process that it cannot open to be idle. */
static bool check_descriptors_for_measuring(struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, ERROR_UNAVAILABLE, "cannot measure the sandbox: %s", strerror(errno));
    close(ends[0]);
    close(ends[1]);
    return true;
}

bool sandbox_samples_add(struct sandbox_samples *samples, const struct container *container,
                         struct error *err)
{
    const struct sandbox_sample *last = NULL;
    if (samples->count > 0)
        last = &samples->items[samples->count - 1];

    struct sandbox_sample sample = {.unix_ms = system_unix_ns() / 1000000};
    if (last != NULL && llabs(sample.unix_ms - last->unix_ms) < MIN_SAMPLE_INTERVAL_MS)
        return true;
    if (!check_descriptors_for_measuring(err))
        return false;
    sample.usage = container_measure(container);
    if (last != NULL)
        sample.cpu_percent = cpu_percent_between(last, &sample);

    if (samples->count == SANDBOX_MAX_SAMPLES) {
        samples->count--;
        memmove(samples->items, samples->items + 1, samples->count * sizeof sample);
    }
    samples->items[samples->count++] = sample;
    return true;
}
