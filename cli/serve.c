/* cellrun serve: wires the parts together, runs the loop, and takes them apart again. */
#include "cli/command.h"
#include "cli/json_log.h"
#include "cli/loop.h"
#include "cli/serve_settings.h"
#include "protocol/e2b/names.h"
#include "server/contexts/readiness.h"
#include "server/e2b/routes.h"
#include "server/workspace/home.h"
#include "server/workspace/workspace.h"
#include "support/log.h"
#include "support/memory.h"

#include <sys/prctl.h>

/* One port. */
struct door {
    struct listeners listeners;
    struct http_server *http;
};

struct service {
    const struct serve_settings *settings;
    struct loop loop;
    struct door main_door;
    struct door workspace_door; /* has no listeners without a workspace */
    struct registry *registry;
    struct workspace *workspace; /* may be NULL */
    bool has_first_context;
};

static bool is_port(const struct door *door, const char *usual)
{
    return door->listeners.port == strtol(usual, NULL, 10);
}

static void announce(const struct service *service)
{
    const struct serve_settings *settings = service->settings;
    const char *host = settings->host;
    if (settings->listen_fd != 0) {
        printf("cellrun " CELLRUN_VERSION " listening on descriptor %d with cwd %s\n",
               settings->listen_fd, settings->cwd);
        return;
    }
    bool covers_localhost = !strcmp(host, "localhost") || !strcmp(host, "127.0.0.1") ||
                            !strcmp(host, "0.0.0.0") || !strcmp(host, "::");
    bool is_where_sdks_look =
        covers_localhost && is_port(&service->main_door, E2B_INTERPRETER_PORT) &&
        (!settings->has_workspace || is_port(&service->workspace_door, E2B_WORKSPACE_PORT));
    AUTO(freep) char *url = listeners_url(&service->main_door.listeners, host);

    printf("cellrun " CELLRUN_VERSION " listening on %s", url);
    if (settings->has_workspace)
        printf(" (workspace port %d)", service->workspace_door.listeners.port);
    printf(" with cwd %s; for the SDKs: export E2B_DEBUG=true", settings->cwd);
    if (!is_where_sdks_look || settings->token != NULL)
        printf(" E2B_SANDBOX_URL=%s%s", url, settings->token != NULL ? "/t/TOKEN" : "");
    putchar('\n');
}

static void advise_on_home(const struct serve_settings *settings)
{
    struct error ignored;
    bool is_other = account_is_other(&settings->account);
    AUTO(freep)
    char *advice =
        !is_other || account_switch_thread(&settings->account, &ignored) ? home_advice() : NULL;
    if (is_other)
        account_restore_thread();
    if (advice != NULL)
        log_line("note: %s", advice);
}

static void warn_if_open_to_all(const struct serve_settings *settings)
{
    if (geteuid() == 0 && settings->token == NULL && !settings->no_auth)
        log_line("warning: running as root with no token, so any local account can run code as %s; "
                 "see --token",
                 account_is_other(&settings->account) ? "--user" : "root");
}

/* Early clients have been waiting in the listeners' backlog. */
static void on_first_context(void *arg, struct context *context, const struct error *err)
{
    struct service *service = arg;
    if (err == NULL) {
        /* Listed from the start, as E2B's is, though it has no kernel until it is used. */
        struct context *listed;
        struct error why;
        if (!registry_prepare_default(service->registry, "javascript", &listed, &why))
            log_line("%s", why.text);
        warn_if_open_to_all(service->settings);
        if (service->workspace != NULL)
            advise_on_home(service->settings);
        http_server_accept(service->main_door.http, &service->main_door.listeners);
        http_server_accept(service->workspace_door.http, &service->workspace_door.listeners);
        announce(service);
        fflush(stdout);
    } else if (!service->loop.is_stopping) {
        loop_stop(&service->loop, command_failed(err));
    }
}

static void on_pool_renewed(void *arg)
{
    struct service *service = arg;
    struct context *first;
    struct error err;
    if (service->has_first_context)
        registry_refresh_default(service->registry); /* so that it has the preloaded modules too */
    else if (registry_prepare_default(service->registry, NULL, &first, &err))
        readiness_await(first, on_first_context, service);
    else
        on_first_context(service, NULL, &err);
    service->has_first_context = true;
}

static bool is_busy(const void *arg)
{
    const struct service *service = arg;
    return !registry_is_empty(service->registry) ||
           http_server_is_streaming(service->main_door.http) ||
           http_server_is_streaming(service->workspace_door.http);
}

static struct http_settings http_settings_of(const struct service *service)
{
    const struct serve_settings *settings = service->settings;
    bool takes_any_host = service->main_door.listeners.is_exposed || settings->no_auth;
    return (struct http_settings){
        .guard =
            {
                .token = settings->token,
                .token_header = E2B_ACCESS_TOKEN_HEADER,
                .token_help =
                    "The token is missing or wrong. Give it as Authorization: Bearer TOKEN, "
                    "as X-Access-Token, or in the address: "
                    "E2B_SANDBOX_URL=http://HOST:PORT/t/TOKEN",
                .exposed_headers = "X-Request-Id, " E2B_NEXT_TOKEN_HEADER,
                .origins = &settings->origins,
                .only_host = takes_any_host ? NULL : settings->host,
                .trusts_proxy = settings->no_auth,
            },
        .max_body_mb = settings->max_body_mb,
        .max_header_kb = settings->max_header_kb,
        .max_upload_mb = settings->has_workspace ? settings->max_upload_mb : 0,
    };
}

static void open_workspace(struct service *service, const struct supervisor *supervisor,
                           json_t *sandbox_variables)
{
    const struct serve_settings *settings = service->settings;
    service->workspace = workspace_new((struct workspace_settings){
        .base = service->loop.base,
        .reaper = supervisor->reaper,
        .workers = supervisor->workers,
        .home = settings->cwd,
        .account = &settings->account,
        .variables = supervisor->settings.variables,
        .sandbox_variables = sandbox_variables,
        .descriptor_limit = &supervisor->kernel_descriptor_limit,
        .max_upload_mb = settings->max_upload_mb,
    });
    workspace_add_routes(service->workspace, service->main_door.http);
    workspace_add_routes(service->workspace, service->workspace_door.http);
}

static void serve_with(struct service *service, const struct supervisor *supervisor)
{
    const struct serve_settings *settings = service->settings;
    const struct python_settings python = {settings->python, settings->max_data_mb,
                                           &settings->preload, settings->spares};
    json_auto_t *sandbox_variables = memory_check(json_object());
    struct metrics *metrics = metrics_new();
    struct pool *pool = pool_new(supervisor, python, settings->cwd, on_pool_renewed, service);
    service->registry = registry_new((struct interpreter_settings){
        .supervisor = supervisor,
        .installation = {pool, settings->python, settings->node},
        .cwd = settings->cwd,
        .envd = settings->envd.address != NULL ? &settings->envd : NULL,
        .sandbox_variables = sandbox_variables,
        .policy = settings->policy,
        .metrics = metrics,
    });
    service->main_door.http = http_server_new(service->loop.base, http_settings_of(service));
    service->workspace_door.http = http_server_new(service->loop.base, http_settings_of(service));
    interpreter_add_routes(service->main_door.http, service->registry);
    if (settings->has_workspace)
        open_workspace(service, supervisor, sandbox_variables);

    loop_run(&service->loop);

    registry_close(service->registry);
    if (service->workspace != NULL)
        workspace_close(service->workspace);
    loop_wind_down(&service->loop, is_busy, service);
    if (service->workspace != NULL)
        workspace_free(service->workspace);
    registry_free(service->registry);
    http_server_free(service->main_door.http);
    http_server_free(service->workspace_door.http);
    pool_free(pool);
    metrics_free(metrics);
}

static bool open_door(struct door *door, const char *host, int port, const char *option,
                      struct error *err)
{
    return listeners_bind(&door->listeners, host, port, option, err) &&
           listeners_listen(&door->listeners, err);
}

static bool open_doors(struct service *service, struct error *err)
{
    const struct serve_settings *settings = service->settings;
    struct door *door = &service->main_door;
    bool is_inherited = settings->listen_fd != 0;
    if (!(is_inherited ? listeners_adopt(&door->listeners, settings->listen_fd, err)
                       : open_door(door, settings->host, settings->port, "--port", err)))
        return false;
    if (is_inherited)
        prctl(PR_SET_DUMPABLE, 0); /* so that cells cannot take the socket over */
    if (door->listeners.is_exposed && settings->token == NULL && !settings->no_auth)
        return error_set(err, ERROR_INVALID,
                         "anyone who can reach %s could run code; give --token, or --no-auth if a "
                         "proxy in front checks requests",
                         is_inherited ? "that socket" : settings->host);
    return !settings->has_workspace || is_inherited ||
           open_door(&service->workspace_door, settings->host, settings->workspace_port,
                     "--workspace-port", err);
}

static bool serve(struct service *service, struct error *err)
{
    const struct serve_settings *settings = service->settings;
    AUTO(list_free) struct list variables = {0};
    if (settings->has_workspace)
        variables = home_variables(settings->cwd, settings->python, &settings->account);
    const struct supervisor_settings for_kernels = {settings->cgroup_root, &settings->account,
                                                    settings->interrupt_grace_ms, &variables};
    /* Or a file call could get past closed directories, through /proc/self/cwd. */
    if (account_is_other(&settings->account) && chdir("/") < 0)
        return error_errno(err, "cannot enter /");

    struct supervisor supervisor;
    if (!open_doors(service, err) ||
        !supervisor_init(&supervisor, service->loop.base, for_kernels, err))
        return false;
    bool can_limit = limits_check_enforceable(settings->policy.limits, supervisor.cgroup_root, err);
    if (can_limit)
        serve_with(service, &supervisor);
    supervisor_release(&supervisor);
    return can_limit;
}

static int run(char **arguments)
{
    AUTO(serve_settings_free) struct serve_settings settings = {0};
    struct error err;
    if (!serve_settings_read(arguments, &settings, &err))
        return command_misused(&serve_command, err.text);

    if (settings.logs_json)
        log_set_formatter(json_log_format);
    struct service service = {.settings = &settings};
    loop_init(&service.loop);
    if (!serve(&service, &err))
        loop_stop(&service.loop, command_failed(&err));
    listeners_close(&service.main_door.listeners);
    listeners_close(&service.workspace_door.listeners);
    loop_free(&service.loop);
    return service.loop.status;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "run code for E2B's SDKs. Cells run with this process's own rights.",
    .options = serve_options,
    .run = run,
};
