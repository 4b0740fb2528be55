#include "gateway/sandboxes/connectivity.h"
#include "gateway/sandboxes/launch.h"
#include "gateway/sandboxes/sandbox_internal.h"
#include "gateway/templates/sizes.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    SETUP_DEADLINE_MS = 60000,       /* for starting, and again for configuring */
    SLOW_START_DEADLINE_MS = 600000, /* in addition, for a ready command or saved files */
};

json_t *sandbox_config(const struct sandbox *sandbox)
{
    const json_t *description = sandbox->record.spec.origin.description;
    return description != NULL ? json_object_get(description, "config")
                               : sandbox->kind.template->config;
}

const char *sandbox_base_layer_id(const struct sandbox *sandbox)
{
    const struct layer *layer =
        sandbox->base.stack.count > 0 ? &sandbox->base : &sandbox->kind.template->layer;
    return layer->stack.count > 0 ? layer_id(layer) : NULL;
}

bool sandbox_has_ready_command(const struct sandbox *sandbox)
{
    return json_object_get(sandbox_config(sandbox), "ready") != NULL;
}

/* State changes. */

static void log_ended(const struct sandbox *sandbox)
{
    const struct log_field fields[] = {
        {.name = "sandbox", .text = sandbox->record.id},
        {.name = "cause", .text = sandbox->end_cause},
        {0},
    };
    log_event("sandbox_ended", fields);
}

/* Ends every request to the sandbox's server: the gateway's own, and those of clients. */
static void abort_requests(struct sandbox *sandbox)
{
    http_exchange_free(sandbox->exchange);
    sandbox->exchange = NULL;
    struct error gone;
    error_set(&gone, ERROR_CONFLICT, "the sandbox is no longer running");
    connectivity_fail_updates(sandbox, &gone);
    error_set(&gone, ERROR_UPSTREAM_GONE, "The sandbox was not found");
    http_client_end_all(sandbox->upstream, &gone);
}

static void begin_life(struct sandbox *sandbox)
{
    struct sandbox_record *record = &sandbox->record;
    sandbox_set_timeout(sandbox, record->spec.timeout_s);
    record->start_unix_ms = record->end_unix_ms - record->spec.timeout_s * 1000;
    record->status = SANDBOX_RUNNING;
    record->cpu_count = sizes_cpu_count(sandbox->kind.limits);
    record->memory_mb = (int)sizes_memory_mb(sandbox->kind.limits);
    record->disk_mb = sandbox->kind.disk_mb;
}

void sandbox_set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    enum sandbox_state previous = sandbox->state;
    sandbox->state = state;

    bool may_be_slow = sandbox_has_ready_command(sandbox) || sandbox->saved_files.stack.count > 0;
    switch (state) {
    case SANDBOX_STARTING:
        timer_start(sandbox->timer, SETUP_DEADLINE_MS + (may_be_slow ? SLOW_START_DEADLINE_MS : 0));
        break;
    case SANDBOX_SPARE:
        event_del(sandbox->timer);
        layer_release_and_collect(sandbox->settings->planner->store, &sandbox->saved_files);
        break;
    case SANDBOX_CONFIGURING:
        timer_start(sandbox->timer, SETUP_DEADLINE_MS);
        container_close_output(sandbox->container);
        break;
    case SANDBOX_LIVE:
        begin_life(sandbox);
        break;
    case SANDBOX_FROZEN:
        event_del(sandbox->timer);
        abort_requests(sandbox);
        break;
    case SANDBOX_ENDING:
        if (previous == SANDBOX_LIVE && !sandbox->record.spec.is_startup_check)
            log_ended(sandbox);
        event_del(sandbox->timer);
        abort_requests(sandbox);
        break;
    }
}

/* Ending. */

void sandbox_kill(struct sandbox *sandbox, const char *cause)
{
    if (sandbox->state == SANDBOX_ENDING)
        return;
    sandbox->end_cause = cause;
    sandbox_set_state(sandbox, SANDBOX_ENDING);
    container_kill(sandbox->container);
}

void sandbox_fail_setup(struct sandbox *sandbox, const char *why)
{
    free(sandbox->failure);
    sandbox->failure = text_copy(why);
    sandbox_kill(sandbox, "failed");
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox *sandbox = arg;
    if (sandbox->is_held)
        return;
    if (sandbox->state == SANDBOX_LIVE && sandbox->record.spec.pause.at_expiry)
        sandbox->observer->expired(sandbox);
    else
        sandbox_kill(sandbox, sandbox->state == SANDBOX_LIVE ? "expired" : "too slow");
}

void sandbox_make_timer(struct sandbox *sandbox)
{
    sandbox->timer = timer_new(sandbox->settings->host->base, on_timer, sandbox);
}

void sandbox_on_container_ended(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    struct error err = *why;
    if (sandbox->state != SANDBOX_ENDING) {
        sandbox->end_cause = why->kind == ERROR_NO_SPACE ? "disk full" : "died";
        sandbox->was_lost = true;
        sandbox_set_state(sandbox, SANDBOX_ENDING);
    } else if (sandbox->failure != NULL) {
        error_fill(&err, ERROR_SYSTEM, 0, "%s", sandbox->failure);
    } else {
        error_prefix(&err, "%s", sandbox->end_cause);
    }
    sandbox->observer->ended(sandbox, &err);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    sandbox_kill(sandbox, "freed");
    http_client_free(sandbox->upstream);
    egress_free(sandbox->egress);
    network_free(sandbox->network);
    launch_clean_up(sandbox);
    if (sandbox->socket_timer != NULL)
        event_free(sandbox->socket_timer);
    event_free(sandbox->timer);
    freezer_free(&sandbox->freezer);
    sandbox_record_free(&sandbox->record);
    buffer_free(&sandbox->response);
    free(sandbox->failure);
}

/* While the sandbox is live. */

void sandbox_set_timeout(struct sandbox *sandbox, long seconds)
{
    sandbox->record.end_unix_ms = system_unix_ms() + seconds * 1000;
    timer_start(sandbox->timer, seconds * 1000);
}

void sandbox_extend_timeout(struct sandbox *sandbox, long seconds)
{
    if (system_unix_ms() + seconds * 1000 > sandbox->record.end_unix_ms)
        sandbox_set_timeout(sandbox, seconds);
}

bool sandbox_take_sample(struct sandbox *sandbox, struct error *err)
{
    return sandbox_samples_add(&sandbox->samples, sandbox->container, err);
}

/* Freezing. */

void sandbox_hold(struct sandbox *sandbox)
{
    sandbox->is_held = true;
}

void sandbox_adopt_freezer(struct sandbox *sandbox, struct freezer *freezer)
{
    sandbox->freezer = *freezer;
    *freezer = (struct freezer){0};
}

void sandbox_end_hold(struct sandbox *sandbox)
{
    freezer_thaw(&sandbox->freezer);
    sandbox->is_held = false;
    timer_start(sandbox->timer, MAX(sandbox->record.end_unix_ms - system_unix_ms(), 0));
}

void sandbox_suspend(struct sandbox *sandbox)
{
    sandbox->is_held = false;
    sandbox_set_state(sandbox, SANDBOX_FROZEN);
}

void sandbox_thaw(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    sandbox_spec_free(&sandbox->record.spec);
    sandbox->record.spec = sandbox_spec_copy(spec);
    sandbox->record.spec.template = sandbox->kind.template;
    freezer_thaw(&sandbox->freezer);
    sandbox_set_state(sandbox, SANDBOX_LIVE);
}
