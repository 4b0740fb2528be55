/*
 * The program cellrun-gateway, which `cellrun gateway` executes. It loads and prepares the
 * templates, and starts one sandbox of each as a check. Only when all of those have worked does it
 * listen for clients. It then runs the event loop until a signal stops it.
 */
#include "cli/command.h"
#include "cli/gateway_address.h"
#include "cli/gateway_check.h"
#include "cli/gateway_settings.h"
#include "cli/json_log.h"
#include "cli/loop.h"
#include "gateway/api/control.h"
#include "gateway/clients/clients.h"
#include "gateway/isolation/capacity.h"
#include "gateway/isolation/prerequisites.h"
#include "gateway/network/network.h"
#include "gateway/pausing/volume_meter.h"
#include "gateway/proxy/proxy.h"
#include "gateway/storage/images.h"
#include "gateway/storage/state_dir.h"
#include "gateway/templates/preparation.h"
#include "protocol/e2b/events_url.h"
#include "protocol/e2b/names.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <openssl/crypto.h>
#include <sodium.h>

enum {
    MAX_BODY_MB = 1, /* for the gateway's own routes; a sandbox keeps its metadata in memory */
    MAX_HEADER_KB = 64,
};

struct gateway {
    const struct gateway_settings *settings;
    struct loop loop;
    struct host host;
    char *slirp4netns_path;     /* NULL if sandboxes get no network */
    const char *why_no_network; /* NULL if they get one */
    struct templates templates;
    char *state_dir;        /* NULL if there is no home to have one in */
    char *secrets_key_path; /* NULL without a home and without --secrets-key-file */
    struct secrets_key secrets_key;
    struct egress_service egress;
    struct planner planner;
    struct catalog catalog;
    struct sandbox_pool *pool;
    struct lifecycle *lifecycle;
    struct builder *builder;
    struct gateway_address address; /* zeroed with --check */
    struct control control;
    struct proxy proxy;
    struct clients *clients;  /* NULL as long as `http` is */
    struct http_server *http; /* NULL until every template has passed its check */
};

/* Listening. */

static struct client_settings client_settings_of(const struct gateway_settings *settings)
{
    return (struct client_settings){
        .template_name = settings->client_template,
        .is_offline = settings->are_clients_offline,
        .allow_out = &settings->client_allow_out,
        .idle_timeout_ms = settings->client_timeout_ms,
    };
}

/*
 * Prints the variables that the SDKs need, and opens the port. A script that polls a fixed port may
 * read the variables as soon as it is open, so they come first. Any other caller waits for the
 * variables and then connects, so the port comes first.
 */
static bool announce_and_listen(struct gateway *gateway, struct error *err)
{
    const struct gateway_settings *settings = gateway->settings;
    bool may_be_polled = settings->port != 0 && settings->parent_pid == 0;
    if (may_be_polled)
        gateway_address_print(&gateway->address, settings->api_key);
    if (!listeners_listen(&gateway->address.listeners, err))
        return false;
    if (!may_be_polled)
        gateway_address_print(&gateway->address, settings->api_key);
    return true;
}

static bool start_listening(struct gateway *gateway, struct error *err)
{
    const struct gateway_settings *settings = gateway->settings;
    struct gateway_address *address = &gateway->address;
    if (!announce_and_listen(gateway, err))
        return false;

    const struct guard guard = {
        .origins = &settings->origins,
        .exposed_headers =
            "X-Request-Id, Mcp-Session-Id, Should-Retry, X-Total-Running, " E2B_NEXT_TOKEN_HEADER
            ", " EXECUTION_HEADERS,
        .only_host = address->listeners.is_exposed ? NULL : settings->host,
        .domain = settings->domain.name,
    };
    const struct http_settings http_settings = {
        .guard = guard,
        .max_body_mb = MAX_BODY_MB,
        .max_header_kb = MAX_HEADER_KB,
        .has_fixed_sizes = true,
        .header_timeout_ms = settings->header_timeout_ms,
        .body_timeout_ms = settings->body_timeout_ms,
        .tls = tls_server_interface(address->tls),
    };
    gateway->control = (struct control){
        .pool = gateway->pool,
        .lifecycle = gateway->lifecycle,
        .catalog = &gateway->catalog,
        .builder = gateway->builder,
        .secrets_key = &gateway->secrets_key,
        .max_upload_mb = settings->max_image_mb,
        .max_store_mb = settings->max_store_mb,
        .domain = address->domain_with_port,
        .api_key = settings->api_key,
    };
    gateway->proxy = (struct proxy){
        .pool = gateway->pool,
        .lifecycle = gateway->lifecycle,
        .domain = settings->domain.name,
        .api_key = settings->api_key,
    };
    gateway->http = http_server_new(gateway->loop.base, http_settings);
    struct client_settings client_settings = client_settings_of(settings);
    client_settings.base = gateway->loop.base;
    client_settings.control = &gateway->control;
    client_settings.proxy = &gateway->proxy;
    gateway->clients = clients_new(gateway->http, client_settings);
    control_add_routes(gateway->http, &gateway->control);
    proxy_add_routes(gateway->http, &gateway->proxy);
    http_server_accept(gateway->http, &address->listeners);
    if (!settings->is_quiet)
        gateway_address_log(address);
    return true;
}

static void on_check_passed(void *arg)
{
    struct gateway *gateway = arg;
    struct error err;
    if (gateway->settings->is_check_only) {
        gateway_check_print_result(&gateway->host, gateway->why_no_network);
        loop_stop(&gateway->loop, EXIT_SUCCESS);
    } else if (!start_listening(gateway, &err)) {
        loop_stop(&gateway->loop, command_failed(&err));
    }
}

/* Running. */

/* Returns true while the shutdown has sandboxes, builds or streamed replies to wait for. */
static bool is_busy(const void *arg)
{
    const struct gateway *gateway = arg;
    if (!sandbox_pool_is_empty(gateway->pool) || builder_is_busy(gateway->builder))
        return true;
    return gateway->http != NULL && http_server_is_replying(gateway->http);
}

/*
 * Pausing takes as long as it needs, since files would be lost otherwise. The rest has a deadline.
 */
static void shut_down(struct gateway *gateway)
{
    builder_cancel(gateway->builder, NULL, "the gateway stopped during the build");
    sandbox_pool_refuse_requests(gateway->pool);
    lifecycle_stop(gateway->lifecycle);
    while (lifecycle_is_busy(gateway->lifecycle))
        event_base_loop(gateway->loop.base, EVLOOP_ONCE);
    sandbox_pool_close(gateway->pool);
    loop_wind_down(&gateway->loop, is_busy, gateway);

    lifecycle_close(gateway->lifecycle);
    builder_free(gateway->builder);
    sandbox_pool_free(gateway->pool);
    if (gateway->http != NULL)
        http_server_free(gateway->http);
    clients_free(gateway->clients);
    if (gateway->planner.store != NULL)
        storage_jobs_abort(gateway->planner.store);
    worker_pool_drain(gateway->host.workers);
    lifecycle_free(gateway->lifecycle);
}

static bool fill_secrets(void *arg, const char *text, struct buffer *filled, struct error *err)
{
    struct gateway *gateway = arg;
    struct store *store;
    return lifecycle_existing_store(gateway->lifecycle, &store, err) &&
           secrets_fill(store, &gateway->secrets_key, text, filled, err);
}

static void run(struct gateway *gateway)
{
    const struct gateway_settings *settings = gateway->settings;
    int max_sandboxes = settings->max_sandboxes;
    if (max_sandboxes == 0)
        max_sandboxes = capacity_of_host(gateway->host.cgroup_root);
    gateway->host.inotify_share = inotify_share_of_host(max_sandboxes);
    gateway->egress = (struct egress_service){
        .base = gateway->loop.base, .fill_secrets = fill_secrets, .arg = gateway};
    gateway->pool = sandbox_pool_new((struct sandbox_pool_settings){
        .sandbox.host = &gateway->host,
        .sandbox.planner = &gateway->planner,
        .sandbox.slirp4netns_path = gateway->slirp4netns_path,
        .sandbox.egress = &gateway->egress,
        .sandbox.max_upload_mb = settings->max_upload_mb,
        .sandbox.max_output_mb = settings->max_output_mb,
        .catalog = &gateway->catalog,
        .max_sandboxes = max_sandboxes,
        .slot_wait_ms = settings->slot_wait_ms,
    });
    gateway->lifecycle = lifecycle_new((struct lifecycle_settings){
        .pool = gateway->pool,
        .planner = &gateway->planner,
        .is_private = settings->parent_pid != 0 || settings->is_check_only,
        .max_store_mb = settings->max_store_mb,
        .save_timeout_ms = settings->save_timeout_ms,
        .frozen_timeout_ms = settings->frozen_timeout_ms,
    });
    gateway->builder = builder_new((struct builder_settings){
        .catalog = &gateway->catalog,
        .pool = gateway->pool,
        .max_builds = settings->max_builds,
        .timeout_ms = settings->build_timeout_ms,
        .max_image_mb = settings->max_image_mb,
    });
    struct gateway_check check = {.loop = &gateway->loop,
                                  .pool = gateway->pool,
                                  .templates = &gateway->templates,
                                  .passed = on_check_passed,
                                  .arg = gateway};
    gateway_check_start(&check);

    struct volume_meter *meter = volume_meter_new(&gateway->planner);
    loop_run(&gateway->loop);
    volume_meter_free(meter);
    shut_down(gateway);
}

/* Setting up. */

/*
 * The key's file is usually made with the first secret. But a sandbox hides only the files that
 * exist when it starts, so a file that sandboxes would see is made now.
 */
static void make_visible_key_file(const struct gateway *gateway)
{
    const char *path = gateway->secrets_key_path;
    for (size_t i = 0; path != NULL && i < gateway->templates.count; i++) {
        const struct sandbox_template *template = &gateway->templates.items[i];
        struct error err;
        if ((system_is_within_any(path, &template->folders) ||
             system_is_within_any(path, &template->mount_sources)) &&
            !secrets_make_key_file(path, &err))
            log_line("warning: --secrets-key-file: %s", err.text);
    }
}

static bool prepare_templates(struct gateway *gateway, struct error *err)
{
    const char *const paths[] = {gateway->settings->tls_key_path, gateway->state_dir,
                                 gateway->secrets_key_path};
    AUTO(list_free) struct list secret_paths = {0};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] != NULL)
            LIST_ADD(&secret_paths, paths[i]);
    if (!preparation_run(&gateway->templates, &gateway->catalog, gateway->settings->node,
                         &secret_paths, err))
        return false;
    make_visible_key_file(gateway);
    return true;
}

/* Opens the host, and makes each template ready for starting sandboxes. */
static bool prepare(struct gateway *gateway, struct error *err)
{
    const struct gateway_settings *settings = gateway->settings;
    struct host *host = &gateway->host;
    if (!host_open(host, gateway->loop.base, &settings->account, settings->cgroup_root, err))
        return false;
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");
    if (!settings->is_check_only &&
        !gateway_address_open(&gateway->address, settings, host->directory, err))
        return false;

    gateway->state_dir =
        settings->state_dir != NULL ? text_copy(settings->state_dir) : state_dir_default_path();
    gateway->planner = (struct planner){
        .host = host, .state_dir = gateway->state_dir, .runtime = settings->runtime};
    gateway->catalog =
        (struct catalog){.configured = &gateway->templates, .planner = &gateway->planner};
    gateway->secrets_key_path = settings->secrets_key_path != NULL
                                    ? text_copy(settings->secrets_key_path)
                                    : secrets_default_key_path();
    gateway->secrets_key.path = gateway->secrets_key_path;
    if (!prepare_templates(gateway, err))
        return false;

    gateway->slirp4netns_path = network_find_slirp4netns(&gateway->why_no_network);
    if (gateway->slirp4netns_path == NULL)
        log_line("warning: sandboxes have no network, since %s", gateway->why_no_network);
    return true;
}

static bool load_templates(const struct gateway_settings *settings, struct templates *templates,
                           struct error *err)
{
    AUTO(freep) char *image = NULL;
    if (settings->image != NULL && !image_parse_name(settings->image, &image, err))
        return error_wrap(err, "--image");
    const struct sandbox_template defaults = {
        .image = image,
        .python = settings->python,
        .preload = settings->preload,
        .limits = settings->limits,
        .disk_mb = settings->disk_mb,
        .pool_size = settings->pool_size,
        .has_files_on_disk = settings->has_files_on_disk,
    };
    if (!templates_load(settings->templates_path, &defaults, templates, err))
        return false;
    for (size_t i = 0; i < templates->count; i++) {
        list_add_all(&templates->items[i].folders, &settings->folders);
        list_add_all(&templates->items[i].folders, &settings->writable_folders);
        list_add_all(&templates->items[i].writable_folders, &settings->writable_folders);
        if (settings->writable_folders.count > 0) /* it must have only read-only mounts */
            templates->items[i].has_shared_fork_server = false;
    }
    return true;
}

int main(int argc, char **argv)
{
    AUTO(gateway_settings_free) struct gateway_settings settings = {0};
    struct error err;
    if (!gateway_settings_read(argv + 1, &settings, &err))
        return command_usage_error(&gateway_command, err.text);
    if (!clients_check_settings(client_settings_of(&settings), &err))
        return command_usage_error(&gateway_command, err.text);
    /* The threads of egress/dial.h may still use OpenSSL when main returns. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct gateway gateway = {.settings = &settings};
    if (!load_templates(&settings, &gateway.templates, &err)) {
        templates_free(&gateway.templates);
        return command_usage_error(&gateway_command, err.text);
    }
    if (settings.logs_json)
        log_set_formatter(json_log_format);
    if (settings.is_quiet)
        log_hide_events();

    loop_init(&gateway.loop);
    if (prepare(&gateway, &err) && loop_stop_with(&gateway.loop, settings.parent_pid, &err))
        run(&gateway);
    else
        loop_stop(&gateway.loop, command_failed(&err));
    gateway_address_free(&gateway.address);
    catalog_free(&gateway.catalog);
    templates_free(&gateway.templates);
    planner_free(&gateway.planner);
    host_close(&gateway.host);
    egress_service_free(&gateway.egress);
    free(gateway.secrets_key_path);
    free(gateway.state_dir);
    free(gateway.slirp4netns_path);
    loop_free(&gateway.loop);
    return gateway.loop.status;
}
