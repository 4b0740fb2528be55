/*
 * cellrun-gateway:
 * wires the gateway's parts together, runs the loop, and takes them apart again.
 */
#include "cli/command.h"
#include "cli/gateway_settings.h"
#include "cli/json_log.h"
#include "cli/loop.h"
#include "gateway/api/control.h"
#include "gateway/proxy/proxy.h"
#include "gateway/templates/mounts.h"
#include "protocol/e2b/names.h"
#include "support/log.h"
#include "support/memory.h"

#include <curl/curl.h>
#include <sodium.h>

enum {
    MAX_BODY_MB = 64,
    MAX_HEADER_KB = 64,
};

struct gateway {
    const struct gateway_settings *settings;
    struct loop loop;
    struct premises premises;
    struct blueprints blueprints;
    struct control control;
    struct http_server *http; /* NULL until every template has been tried */
    size_t tried;
};

struct trial {
    struct gateway *gateway;
    const struct blueprint *blueprint;
};

static void drop_limits_that_cannot_hold(struct gateway *gateway)
{
    const struct cgroup_root *cgroup_root = gateway->premises.cgroup_root;
    struct limits lost = {0};
    for (size_t i = 0; i < gateway->blueprints.count; i++) {
        struct limits *limits = &gateway->blueprints.items[i].limits;
        lost.memory_mb |=
            !cgroup_root_has_controller(cgroup_root, CONTROLLER_MEMORY) && limits->memory_mb > 0;
        if (!cgroup_root_has_controller(cgroup_root, CONTROLLER_PIDS)) {
            lost.processes |= limits->processes;
            limits->processes = 0;
        }
        if (!cgroup_root_has_controller(cgroup_root, CONTROLLER_CPU)) {
            lost.cpus += limits->cpus;
            limits->cpus = 0;
        }
    }
    if (limits_any(lost))
        log_line("warning: without a writable cgroup,%s%s%s for one, start the gateway with "
                 "`systemd-run --user --scope -p Delegate=yes`",
                 lost.memory_mb > 0 ? " the memory limit holds only for each process;" : "",
                 lost.processes > 0 ? " the process limit does not hold;" : "",
                 lost.cpus > 0 ? " the processor limit does not hold;" : "");
}

static void print_setting(const char *name, const char *value)
{
    bool is_plain = value[strcspn(value, "!\"#$&'()*;<>?[\\]^`{|}~")] == '\0';
    printf("export %s=%s", name, is_plain ? "" : "'");
    for (; *value != '\0'; value++)
        printf(*value == '\'' ? "'\\%c'" : "%c", *value);
    puts(is_plain ? "" : "'");
}

/* Whoever finds the port open can count on the settings having been printed. */
static bool open_door(struct gateway *gateway, struct error *err)
{
    const struct gateway_settings *settings = gateway->settings;
    AUTO(listeners_close) struct listeners listeners = {0};
    if (!listeners_bind(&listeners, settings->host, settings->port, "--port", err))
        return false;
    AUTO(freep) char *url = listeners_url(&listeners, settings->host);
    print_setting("E2B_API_URL", url);
    print_setting("E2B_SANDBOX_URL", url);
    print_setting("E2B_API_KEY", settings->api_key);
    fflush(stdout);
    if (!listeners_listen(&listeners, err))
        return false;

    const struct guard guard = {.origins = &settings->origins,
                                .exposed_headers = "X-Request-Id, " E2B_NEXT_TOKEN_HEADER,
                                .only_host = listeners.is_exposed ? NULL : settings->host};
    gateway->http = http_server_new(
        gateway->loop.base,
        (struct http_settings){guard, MAX_BODY_MB, MAX_HEADER_KB, settings->max_upload_mb});
    control_add_routes(gateway->http, &gateway->control);
    relay_add_routes(gateway->http, gateway->control.fleet);
    http_server_accept(gateway->http, &listeners);
    log_line("gateway " CELLRUN_VERSION " listening on %s", url);
    return true;
}

static void on_tried(void *arg, struct sandbox *sandbox, const struct error *err)
{
    AUTO(freep) struct trial *trial = arg;
    struct gateway *gateway = trial->gateway;
    struct error why;
    if (gateway->loop.is_stopping)
        return;
    if (sandbox == NULL) {
        log_line("cannot start a sandbox of \"%s\": %s", trial->blueprint->names.items[0],
                 err->text);
        if (err->kind == ERROR_FORBIDDEN)
            log_line(
                "the gateway never runs without isolation, which takes bubblewrap 0.8 and user "
                "namespaces; gateway.md in the manual has the settings for Docker and AppArmor");
        loop_stop(&gateway->loop, EXIT_FAILURE);
        return;
    }
    sandbox_kill(sandbox, "tried");
    if (++gateway->tried < gateway->blueprints.count)
        return;
    if (gateway->settings->only_checks) {
        const struct premises *premises = &gateway->premises;
        printf("isolated sandboxes, %s a network, and %s a cgroup for their limits\n",
               premises->slirp != NULL ? "with" : "without",
               cgroup_root_has_controller(premises->cgroup_root, CONTROLLER_MEMORY) ? "with"
                                                                                    : "without");
        loop_stop(&gateway->loop, EXIT_SUCCESS);
    } else if (!open_door(gateway, &why)) {
        loop_stop(&gateway->loop, command_failed(&why));
    }
}

static bool is_busy(const void *arg)
{
    const struct gateway *gateway = arg;
    return !fleet_is_empty(gateway->control.fleet) ||
           (gateway->http != NULL && http_server_is_streaming(gateway->http));
}

/* It serves once a sandbox of each template has been seen to work. */
static void run(struct gateway *gateway)
{
    const struct gateway_settings *settings = gateway->settings;
    struct blueprints *blueprints = &gateway->blueprints;
    struct fleet *fleet = fleet_new((struct fleet_settings){
        &gateway->premises, blueprints, settings->max_sandboxes, settings->slot_wait_ms});
    gateway->control = (struct control){fleet, blueprints, settings->api_key};
    for (size_t i = 0; i < blueprints->count; i++) {
        struct trial *trial = NEW(struct trial);
        *trial = (struct trial){gateway, &blueprints->items[i]};
        fleet_claim(fleet, (struct order){.blueprint = trial->blueprint, .is_trial = true},
                    on_tried, trial);
    }

    loop_run(&gateway->loop);

    fleet_close(fleet);
    loop_wind_down(&gateway->loop, is_busy, gateway);
    fleet_free(fleet);
    if (gateway->http != NULL)
        http_server_free(gateway->http);
}

static bool prepare(struct gateway *gateway, struct error *err)
{
    if (!premises_open(&gateway->premises, gateway->settings->cgroup_root, err))
        return false;
    if (sodium_init() < 0 || curl_global_init(CURL_GLOBAL_NOTHING) != CURLE_OK)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium or libcurl");
    for (size_t i = 0; i < gateway->blueprints.count; i++) {
        struct blueprint *blueprint = &gateway->blueprints.items[i];
        if (!layout_prepare(&gateway->premises, blueprint, gateway->settings->node, err))
            return error_wrap(err, "the template \"%s\"", blueprint->names.items[0]);
    }
    drop_limits_that_cannot_hold(gateway);
    if (gateway->premises.slirp == NULL)
        log_line("warning: sandboxes have no network, since %s", gateway->premises.no_network);
    return true;
}

static bool load_blueprints(const struct gateway_settings *settings, struct blueprints *blueprints,
                            struct error *err)
{
    const struct blueprint usual = {
        .python = settings->python,
        .preload = settings->preload,
        .limits = settings->limits,
        .disk_mb = settings->disk_mb,
        .pool = settings->pool,
    };
    return blueprints_load(settings->templates, &usual, blueprints, err);
}

int main(int argc, char **argv)
{
    AUTO(gateway_settings_free) struct gateway_settings settings = {0};
    struct gateway gateway = {.settings = &settings};
    struct error err;
    if (!gateway_settings_read(argv + 1, &settings, &err) ||
        !load_blueprints(&settings, &gateway.blueprints, &err)) {
        blueprints_free(&gateway.blueprints);
        return command_misused(&gateway_command, err.text);
    }
    if (settings.logs_json)
        log_set_formatter(json_log_format);

    loop_init(&gateway.loop);
    gateway.premises = (struct premises){gateway.loop.base, &settings.account,
                                         .max_upload_mb = settings.max_upload_mb};
    if (prepare(&gateway, &err))
        run(&gateway);
    else
        loop_stop(&gateway.loop, command_failed(&err));
    premises_close(&gateway.premises);
    blueprints_free(&gateway.blueprints);
    loop_free(&gateway.loop);
    curl_global_cleanup();
    return gateway.loop.status;
}
