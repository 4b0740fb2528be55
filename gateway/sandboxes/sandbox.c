#include "gateway/sandboxes/sandbox.h"

#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    START_DEADLINE_MS = 60000,
    MIN_SAMPLE_GAP_MS = 200, /* processor time is counted in hundredths of a second */
};

void order_free(struct order *order)
{
    free(order->template_name);
    json_decref(order->metadata);
    json_decref(order->variables);
}

static int64_t unix_ms(void)
{
    return system_unix_ns() / 1000000;
}

/* Its end. */

static void disconnect(struct sandbox *sandbox)
{
    struct error gone;
    error_set(&gone, ERROR_UPSTREAM_GONE, "The sandbox was not found");
    if (sandbox->state == SANDBOX_LIVE && !sandbox->order.is_trial)
        log_event("sandbox_ended", (const struct log_field[]){{"sandbox", sandbox->id, 0},
                                                              {"cause", sandbox->cause, 0},
                                                              {0}});
    sandbox->state = SANDBOX_ENDING;
    event_del(sandbox->timer);
    exchange_free(sandbox->exchange);
    sandbox->exchange = NULL;
    line_hang_up(sandbox->line, &gone);
}

void sandbox_kill(struct sandbox *sandbox, const char *cause)
{
    if (sandbox->state == SANDBOX_ENDING)
        return;
    sandbox->cause = cause;
    disconnect(sandbox);
    jail_kill(sandbox->jail);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox *sandbox = arg;
    sandbox_kill(sandbox, sandbox->state == SANDBOX_LIVE ? "expired" : "too slow");
}

static void on_jail_ended(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    struct error err = *why;
    if (sandbox->state != SANDBOX_ENDING)
        sandbox->cause = "died";
    else
        error_prefix(&err, "%s", sandbox->cause);
    disconnect(sandbox);
    sandbox->observer->ended(sandbox, &err);
}

void sandbox_free(struct sandbox *sandbox)
{
    sandbox_kill(sandbox, "freed");
    line_free(sandbox->line);
    jail_free(sandbox->jail);
    event_free(sandbox->timer);
    order_free(&sandbox->order);
    free(sandbox);
}

/* Its life. */

void sandbox_set_timeout(struct sandbox *sandbox, long seconds)
{
    sandbox->end_unix_ms = unix_ms() + seconds * 1000;
    timer_start(sandbox->timer, seconds * 1000);
}

static void go_live(struct sandbox *sandbox)
{
    sandbox->state = SANDBOX_LIVE;
    sandbox_set_timeout(sandbox, sandbox->order.timeout_s);
    sandbox->start_unix_ms = sandbox->end_unix_ms - sandbox->order.timeout_s * 1000;
}

/* The first sample has nothing before it, and so no use of the processors. */
void sandbox_take_sample(struct sandbox *sandbox)
{
    struct sample *samples = sandbox->samples;
    const struct sample last = samples[sandbox->sample_count > 0 ? sandbox->sample_count - 1 : 0];
    struct sample now = {.unix_ms = unix_ms()};
    if (llabs(now.unix_ms - last.unix_ms) < MIN_SAMPLE_GAP_MS)
        return;
    now.usage = jail_measure(sandbox->jail);
    double used_s = now.usage.processes.cpu_seconds - last.usage.processes.cpu_seconds;
    if (sandbox->sample_count > 0 && used_s > 0 && now.unix_ms > last.unix_ms)
        now.cpu_percent = 100 * 1000 * used_s / (double)(now.unix_ms - last.unix_ms);
    if (sandbox->sample_count == SANDBOX_SAMPLES_KEPT)
        memmove(samples, samples + 1, --sandbox->sample_count * sizeof *samples);
    samples[sandbox->sample_count++] = now;
}

/* Its start and its briefing, which both end with an answer of its server's. */

static void on_answered(void *arg, int status, const struct error *err)
{
    struct sandbox *sandbox = arg;
    exchange_free(sandbox->exchange);
    sandbox->exchange = NULL;
    if (err != NULL || status != HTTP_STATUS_OK)
        return; /* its death will say why, or else its deadline */
    if (sandbox->state == SANDBOX_STARTING) {
        sandbox->state = SANDBOX_SPARE;
        event_del(sandbox->timer);
        jail_stop_listening(sandbox->jail);
    } else {
        go_live(sandbox);
    }
    sandbox->observer->advanced(sandbox);
}

static void ask(struct sandbox *sandbox, struct line_request request)
{
    static const struct line_observer observer = {.ended = on_answered};
    sandbox->exchange = line_send(sandbox->line, request, &observer, sandbox);
}

static void send_variables(struct sandbox *sandbox)
{
    if (json_object_size(sandbox->order.variables) == 0) {
        go_live(sandbox);
        return;
    }
    AUTO(freep) char *json = memory_check(json_dumps(sandbox->order.variables, JSON_COMPACT));
    struct evbuffer *body = memory_check(evbuffer_new());
    evbuffer_add(body, json, strlen(json));
    ask(sandbox, (struct line_request){.method = EVHTTP_REQ_POST, .target = "/envs", .body = body});
    evbuffer_free(body);
}

static void on_cut_off(void *arg)
{
    struct sandbox *sandbox = arg;
    send_variables(sandbox);
    if (sandbox->state == SANDBOX_LIVE)
        sandbox->observer->advanced(sandbox);
}

void sandbox_brief(struct sandbox *sandbox, struct order order)
{
    sandbox->state = SANDBOX_BRIEFING;
    sandbox->order = order;
    timer_start(sandbox->timer, START_DEADLINE_MS);
    if (!order.is_offline || !jail_cut_network(sandbox->jail))
        send_variables(sandbox);
}

static void on_released(void *arg)
{
    struct sandbox *sandbox = arg;
    ask(sandbox, (struct line_request){.method = EVHTTP_REQ_GET, .target = "/health"});
}

bool sandbox_start(struct premises *premises, const struct blueprint *blueprint,
                   const struct sandbox_observer *observer, struct sandbox **out, struct error *err)
{
    static const struct jail_observer for_jail = {on_released, on_cut_off, on_jail_ended};
    AUTO(freep) struct sandbox *sandbox = NEW(struct sandbox);
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    memcpy(sandbox->id, digits, SANDBOX_ID_SIZE - 1);
    if (!jail_start(premises, blueprint, sandbox->id, &for_jail, sandbox, &sandbox->jail, err))
        return false;

    random_key(sandbox->access_token);
    random_key(sandbox->traffic_token);
    sandbox->blueprint = blueprint;
    sandbox->observer = observer;
    sandbox->line = line_new(premises->base, jail_socket_path(sandbox->jail));
    sandbox->timer = timer_new(premises->base, on_timer, sandbox);
    timer_start(sandbox->timer, START_DEADLINE_MS);
    *out = sandbox;
    sandbox = NULL;
    return true;
}
