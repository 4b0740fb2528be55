#include "gateway/pausing/volume_meter.h"

#include "gateway/storage/storage_job.h"
#include "gateway/storage/volumes.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    MIN_REST_MS = 2000,
    REST_FACTOR = 10,
};

struct volume_meter {
    struct planner *planner;
    struct event *timer;

    /* While it measures. The volume is not kept locked, so that it can be removed meanwhile. */
    struct storage_job *job;
    char *volume_id;
    bool is_final; /* no sandbox had the volume when this began */
    int64_t started_at_ms;
};

/* A sandbox that mounts the volume during a measurement makes its result out of date. */
static bool is_still_unused(struct store *store, const char *id)
{
    AUTO(volume_close) struct volume volume = {0};
    struct error ignored;
    return volume_open(store, id, &volume, &ignored) && volume_is_unused(&volume);
}

static void on_measured(void *arg, const char *output, const struct error *err)
{
    struct volume_meter *meter = arg;
    struct store *store = meter->planner->store;
    meter->job = NULL;
    if (err == NULL)
        volume_set_size(store, meter->volume_id, strtoll(output, NULL, 10),
                        meter->is_final && is_still_unused(store, meter->volume_id));
    timer_start(meter->timer,
                MAX(MIN_REST_MS, REST_FACTOR * (system_monotonic_ms() - meter->started_at_ms)));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct volume_meter *meter = arg;
    struct store *store = meter->planner->store;
    timer_start(meter->timer, MIN_REST_MS);
    AUTO(volume_close) struct volume volume = {0};
    if (meter->job != NULL || !volume_open_stalest(store, &volume))
        return;
    text_replace(&meter->volume_id, volume.id);
    meter->is_final = volume_is_unused(&volume);
    meter->started_at_ms = system_monotonic_ms();
    AUTO(list_free) struct list arguments = {0};
    LIST_ADD(&arguments, "measure", volume.root);
    const struct storage_job_spec spec = {
        .arguments = &arguments, .done = on_measured, .arg = meter};
    struct error ignored; /* the timer tries again */
    (void)!storage_job_start(store, &meter->planner->host->process_trees, spec, &meter->job,
                             &ignored);
}

struct volume_meter *volume_meter_new(struct planner *planner)
{
    struct volume_meter *meter = NEW(struct volume_meter);
    meter->planner = planner;
    meter->timer = timer_new(planner->host->base, on_timer, meter);
    timer_start(meter->timer, MIN_REST_MS);
    return meter;
}

void volume_meter_free(struct volume_meter *meter)
{
    storage_job_cancel(meter->job);
    event_free(meter->timer);
    free(meter->volume_id);
    free(meter);
}
