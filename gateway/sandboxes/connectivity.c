#include "gateway/sandboxes/connectivity.h"

#include "gateway/network/policy.h"
#include "gateway/sandboxes/sandbox_internal.h"
#include "gateway/templates/trust.h"
#include "support/log.h"
#include "support/timer.h"

enum {
    UPDATE_DEADLINE_MS = 20000
};

/* A change of rules that waits for the network to open, or for the server to take variables. */
struct network_update {
    struct sandbox *sandbox;
    LIST_ENTRY(network_update) link;
    struct http_exchange *exchange; /* NULL while it waits for the network */
    struct event *deadline;
    network_updated *done;
    void *arg;
};

/* The rules. */

static void report(void *arg, const char *message)
{
    struct sandbox *sandbox = arg;
    sandbox_record_log(&sandbox->record, "warn", "%s", message);
}

static bool enforce(struct sandbox *sandbox, json_t *policy, bool is_offline, struct error *err)
{
    const struct egress_spec spec = {
        .service = sandbox->settings->egress,
        .template = sandbox->kind.template,
        .pid = container_init_pid(sandbox->container),
        .report = report,
        .arg = sandbox,
    };
    const struct egress_rules rules = {
        .template_policy = sandbox->kind.template->network,
        .sandbox_policy = policy,
        .is_offline = is_offline,
        .may_have_connections = sandbox->state == SANDBOX_LIVE ||
                                (sandbox->server_awaits_network && sandbox->is_server_started),
    };
    return egress_enforce(&sandbox->egress, spec, rules, err);
}

bool connectivity_enforce(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    return sandbox->network == NULL || enforce(sandbox, spec->network, spec->is_offline, err);
}

json_t *connectivity_variables(const struct sandbox *sandbox)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    if (sandbox->network == NULL || !policy_intercepts(spec->network))
        return memory_check(json_object());
    return trust_variables(sandbox->kind.template, spec->variables);
}

/* Updates. */

static void finish_update(struct network_update *update, const struct error *err)
{
    LIST_REMOVE(update, link);
    http_exchange_free(update->exchange);
    event_free(update->deadline);
    update->done(update->arg, err);
    free(update);
}

void connectivity_fail_updates(struct sandbox *sandbox, const struct error *why)
{
    for (struct network_update *each = LIST_FIRST(&sandbox->network_updates), *next; each != NULL;
         each = next) {
        next = LIST_NEXT(each, link);
        finish_update(each, why);
    }
}

static void fail_unanswered(struct network_update *update)
{
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE,
              "the new rules hold, but the sandbox has not confirmed that it is ready for them; "
              "send them again");
    finish_update(update, &err);
}

static void on_update_deadline(evutil_socket_t fd, short what, void *update)
{
    fail_unanswered(update);
}

static void on_variables_set(void *update, int status, const struct error *err)
{
    if (err == NULL && status == HTTP_STATUS_OK)
        finish_update(update, NULL);
    else
        fail_unanswered(update);
}

static void send_variables(struct network_update *update)
{
    static const struct http_client_observer observer = {.ended = on_variables_set};
    json_auto_t *variables = connectivity_variables(update->sandbox);
    if (json_object_size(variables) == 0) {
        finish_update(update, NULL);
        return;
    }
    AUTO(freep) char *json = memory_check(json_dumps(variables, JSON_COMPACT));
    const struct http_client_request request = {
        .method = HTTP_METHOD_POST, .target = "/envs?contexts=all", .body = span_of(json)};
    update->exchange = http_client_send(update->sandbox->upstream, request, &observer, update);
}

/* The network. */

static void close_network(struct sandbox *sandbox)
{
    network_free(sandbox->network);
    sandbox->network = NULL;
    sandbox->is_network_opening = false;
}

static void on_opened(void *arg, const struct error *failure)
{
    struct sandbox *sandbox = arg;
    sandbox->is_network_opening = false;
    struct error err;
    if (failure == NULL && !connectivity_enforce(sandbox, &err))
        failure = &err;
    if (failure != NULL)
        close_network(sandbox);

    if (sandbox->state == SANDBOX_STARTING) {
        sandbox_on_network_opened(sandbox, failure);
    } else if (failure != NULL) {
        connectivity_fail_updates(sandbox, failure);
    } else {
        for (struct network_update *each = LIST_FIRST(&sandbox->network_updates), *next;
             each != NULL; each = next) {
            next = LIST_NEXT(each, link);
            send_variables(each);
        }
    }
}

/* A live sandbox keeps running without its network, since it holds its client's files. */
static void on_lost(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    if (sandbox->state == SANDBOX_LIVE) {
        const struct log_field fields[] = {
            {.name = "sandbox", .text = sandbox->record.id},
            {.name = "cause", .text = why->text},
            {0},
        };
        log_event("sandbox_network_lost", fields);
        sandbox_record_log(&sandbox->record, "error", "The network is lost: %s", why->text);
    } else if (sandbox->state != SANDBOX_ENDING) {
        sandbox->was_lost = true;
        sandbox_fail_setup(sandbox, why->text);
    }
}

struct network_spec connectivity_network_spec(const struct sandbox_settings *settings,
                                              const struct sandbox_template *template, pid_t pid)
{
    return (struct network_spec){
        .pid = pid,
        .allowed_ranges = template->allowed_ranges,
        .allowed_range_count = template->allowed_range_count,
        .slirp4netns_path = settings->slirp4netns_path,
        .resolver = settings->resolver,
        .base = settings->host->base,
        .reaper = settings->host->reaper,
    };
}

bool connectivity_open(struct sandbox *sandbox, struct error *err)
{
    static const struct network_observer observer = {.opened = on_opened, .lost = on_lost};
    const struct network_spec spec = connectivity_network_spec(
        sandbox->settings, sandbox->kind.template, container_init_pid(sandbox->container));
    sandbox->is_network_opening = network_open(spec, &observer, sandbox, &sandbox->network, err);
    if (sandbox->is_network_opening)
        return true;
    close_network(sandbox);
    return false;
}

/*
 * A sandbox that has started offline has no network yet. Its programs run while one is opened, and
 * the routes that block the host come last, so the firewall refuses everything until then.
 */
static bool apply_update(struct sandbox *sandbox, const struct sandbox_spec *wanted,
                         struct error *err)
{
    if (sandbox->is_network_opening || sandbox->settings->slirp4netns_path == NULL)
        return true;
    if (sandbox->network != NULL)
        return enforce(sandbox, wanted->network, wanted->is_offline, err);
    return sandbox_spec_needs_no_network(wanted) ||
           (enforce(sandbox, NULL, true, err) && connectivity_open(sandbox, err));
}

bool connectivity_update(struct sandbox *sandbox, json_t *policy, bool is_offline,
                         network_updated *done, void *arg, struct error *err)
{
    if (!apply_update(sandbox, &(struct sandbox_spec){.network = policy, .is_offline = is_offline},
                      err))
        return false;
    struct sandbox_spec *spec = &sandbox->record.spec;
    json_decref(spec->network);
    spec->network = json_incref(policy);
    spec->is_offline = is_offline;
    sandbox_record_log(&sandbox->record, "info", "Network rules replaced");

    struct network_update *update = NEW(struct network_update);
    *update = (struct network_update){
        .sandbox = sandbox,
        .deadline = timer_new(sandbox->settings->host->base, on_update_deadline, update),
        .done = done,
        .arg = arg,
    };
    LIST_INSERT_HEAD(&sandbox->network_updates, update, link);
    timer_start(update->deadline, UPDATE_DEADLINE_MS);
    if (!sandbox->is_network_opening)
        send_variables(update);
    return true;
}
