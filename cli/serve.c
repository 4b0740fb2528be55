/*
 * `cellrun serve`: creates the server's parts, runs the event loop until a signal stops it, and
 * frees the parts again.
 *
 * The ports listen from the start, but connections are accepted only after Python's pool and then
 * the default Python context have become ready. Until then, clients wait in the listen backlog.
 */
#include "cli/command.h"
#include "cli/json_log.h"
#include "cli/loop.h"
#include "cli/serve_settings.h"
#include "protocol/e2b/events_url.h"
#include "protocol/e2b/names.h"
#include "server/contexts/readiness.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/envd.h"
#include "server/e2b/routes.h"
#include "server/jupyter/kernels.h"
#include "server/mcp/mcp.h"
#include "server/ports/ports.h"
#include "server/workspace/home.h"
#include "server/workspace/workspace.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <sys/prctl.h>

/* A port's listening sockets, and the HTTP server that answers on them. */
struct server_port {
    struct listeners listeners;
    struct http_server *http;
};

struct service {
    const struct serve_settings *settings;
    struct loop loop;
    struct server_port main_port;
    struct server_port workspace_port; /* has no sockets without a workspace, or with --listen-fd */
    struct registry *registry;
    struct jupyter *jupyter;
    struct mcp *mcp;
    struct workspace *workspace; /* NULL without --workspace */
    bool has_requested_default_context;
};

/* Messages at startup. */

static bool has_port_number(const struct server_port *port, const char *number)
{
    return port->listeners.port == strtol(number, NULL, 10);
}

/* Returns true if the server listens where E2B's SDKs look for it when E2B_DEBUG is set. */
static bool is_at_sdk_debug_address(const struct service *service)
{
    const char *host = service->settings->host;
    bool covers_localhost = strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0 ||
                            strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    if (!covers_localhost || !has_port_number(&service->main_port, E2B_INTERPRETER_PORT))
        return false;
    if (!service->settings->has_workspace)
        return true;
    return has_port_number(&service->workspace_port, E2B_WORKSPACE_PORT);
}

/* Prints the line that says where the server listens, and how to point the SDKs at it. */
static void print_banner(const struct service *service)
{
    const struct serve_settings *settings = service->settings;
    if (settings->listen_fd != 0) {
        printf("cellrun " CELLRUN_VERSION " listening on descriptor %d with cwd %s\n",
               settings->listen_fd, settings->cwd);
        return;
    }

    AUTO(freep) char *url = listeners_url(&service->main_port.listeners, settings->host);
    printf("cellrun " CELLRUN_VERSION " listening on %s", url);
    if (settings->has_workspace)
        printf(" (workspace port %d)", service->workspace_port.listeners.port);
    printf(" with cwd %s; for the SDKs: export E2B_DEBUG=true", settings->cwd);
    if (!is_at_sdk_debug_address(service) || settings->token != NULL)
        printf(" E2B_SANDBOX_URL=%s%s", url, settings->token != NULL ? "/t/TOKEN" : "");
    putchar('\n');
}

/* Returns home_advice() as it applies to the account that cells run as. The caller frees it. */
static char *home_advice_for(const struct account *account)
{
    if (!account_is_other(account))
        return home_advice();

    struct error ignored;
    char *advice = NULL;
    if (account_switch_thread(account, &ignored))
        advice = home_advice();
    account_restore_thread();
    return advice;
}

static void log_home_advice(const struct serve_settings *settings)
{
    AUTO(freep) char *advice = home_advice_for(&settings->account);
    if (advice != NULL)
        log_line("note: %s", advice);
}

static void warn_if_root_without_token(const struct serve_settings *settings)
{
    if (geteuid() == 0 && settings->token == NULL && !settings->no_auth)
        log_line("warning: running as root with no token, so any local account can run code as %s; "
                 "see --token",
                 account_is_other(&settings->account) ? "--user" : "root");
}

/* Becoming ready. */

static void start_accepting(struct service *service)
{
    warn_if_root_without_token(service->settings);
    if (service->workspace != NULL && !service->settings->is_image_sandbox)
        log_home_advice(service->settings);
    http_server_accept(service->main_port.http, &service->main_port.listeners);
    http_server_accept(service->workspace_port.http, &service->workspace_port.listeners);
    print_banner(service);
    fflush(stdout);
}

/* Starts accepting connections, or stops the server if the default Python context has failed. */
static void on_default_context_ready(void *arg, struct context *context, const struct error *err)
{
    struct service *service = arg;
    bool is_accepting = service->settings->is_image_sandbox;
    if (err != NULL) {
        if (service->loop.is_stopping || is_accepting)
            return;
        if (service->settings->is_restored)
            start_accepting(service);
        else
            loop_stop(&service->loop, command_failed(err));
        return;
    }

    /* E2B lists a JavaScript context from the start. Ours has no kernel until it is used. */
    struct context *javascript;
    struct error why;
    if (!registry_prepare_default(service->registry, "javascript", &javascript, &why))
        log_line("%s", why.text);
    if (!is_accepting)
        start_accepting(service);
}

/*
 * Starts the default Python context when the pool first becomes usable. Each later call means that
 * a new fork server has taken over; an unused default context is then restarted, so that it gets
 * that fork server's preloaded modules too.
 */
static void on_pool_renewed(void *arg)
{
    struct service *service = arg;
    if (service->has_requested_default_context) {
        registry_restart_unused_default(service->registry);
        return;
    }
    service->has_requested_default_context = true;

    struct context *context;
    struct error err;
    if (registry_prepare_default(service->registry, NULL, &context, &err))
        readiness_await(context, on_default_context_ready, service);
    else
        on_default_context_ready(service, NULL, &err);
}

/* Creating and freeing the parts. */

/* Returns true while a shutdown still has kernels to reap or responses to finish. */
static bool has_unfinished_work(const void *arg)
{
    const struct service *service = arg;
    return !registry_is_empty(service->registry) ||
           http_server_is_replying(service->main_port.http) ||
           http_server_is_replying(service->workspace_port.http);
}

static struct http_settings http_settings_of(const struct service *service)
{
    const struct serve_settings *settings = service->settings;
    bool accepts_any_host = service->main_port.listeners.is_exposed || settings->no_auth;
    return (struct http_settings){
        .guard =
            {
                .token = settings->token,
                .token_header = E2B_ACCESS_TOKEN_HEADER,
                .token_help =
                    "The token is missing or wrong. Give it as Authorization: Bearer TOKEN, "
                    "as X-Access-Token, or in the address: "
                    "E2B_SANDBOX_URL=http://HOST:PORT/t/TOKEN",
                .exposed_headers =
                    "X-Request-Id, Mcp-Session-Id, " E2B_NEXT_TOKEN_HEADER ", " EXECUTION_HEADERS,
                .origins = &settings->origins,
                .only_host = accepts_any_host ? NULL : settings->host,
                .trusts_proxy = settings->no_auth,
            },
        .max_body_mb = settings->max_body_mb,
        .max_header_kb = settings->max_header_kb,
        .header_timeout_ms = settings->header_timeout_ms,
        .body_timeout_ms = settings->body_timeout_ms,
    };
}

static void open_workspace(struct service *service, const struct supervisor *supervisor,
                           json_t *sandbox_variables)
{
    const struct serve_settings *settings = service->settings;
    const char *home = settings->cwd;
    if (settings->is_image_sandbox)
        home = system_variable("HOME", home);
    service->workspace = workspace_new((struct workspace_settings){
        .base = service->loop.base,
        .reaper = supervisor->reaper,
        .workers = supervisor->workers,
        .oom_monitor = supervisor->oom_monitor,
        .home = home,
        .workdir = strcmp(settings->cwd, home) != 0 ? settings->cwd : NULL,
        .allows_any_user = settings->is_image_sandbox,
        .account = &settings->account,
        .variables = supervisor->settings.variables,
        .sandbox_variables = sandbox_variables,
        .variables_listener = {.changed = envd_set_in_used_kernels, .arg = service->registry},
        .descriptor_limit = &supervisor->kernel_descriptor_limit,
        .max_upload_mb = settings->max_upload_mb,
        .watcher_timeout_ms = settings->watcher_timeout_ms,
    });
    workspace_add_routes(service->workspace, service->main_port.http);
    workspace_add_routes(service->workspace, service->workspace_port.http);
}

/* Closes the contexts and the workspace, lets their responses finish, and frees them. */
static void shut_down(struct service *service)
{
    registry_close(service->registry);
    if (service->workspace != NULL)
        workspace_close(service->workspace);
    loop_wind_down(&service->loop, has_unfinished_work, service);
    http_server_free(service->main_port.http);
    http_server_free(service->workspace_port.http);
    if (service->workspace != NULL)
        workspace_free(service->workspace);
    registry_free(service->registry);
    jupyter_free(service->jupyter);
    mcp_free(service->mcp);
}

/* Creates the pool, the registry and the HTTP servers, and serves until the loop is stopped. */
static void serve_until_stopped(struct service *service, const struct supervisor *supervisor)
{
    const struct serve_settings *settings = service->settings;
    const struct python_settings python = {
        .path = settings->python,
        .max_data_mb = settings->max_data_mb,
        .preload = &settings->preload,
        .spares = settings->spares,
        .fork_server_fd = settings->fork_server_fd,
    };
    struct metrics *metrics = metrics_new();
    struct pool *pool = pool_new(supervisor, python, settings->cwd, on_pool_renewed, service);

    /* The workspace fills in the sandbox's variables, and each new kernel is given them. */
    json_auto_t *sandbox_variables = memory_check(json_object());
    struct envd_source envd = {
        .endpoint = settings->envd.authority != NULL ? &settings->envd : NULL,
        .local_variables = sandbox_variables,
    };
    service->registry = registry_new((struct context_settings){
        .supervisor = supervisor,
        .installation = {.pool = pool, .python = settings->python, .node = settings->node},
        .cwd = settings->cwd,
        .quotas = settings->quotas,
        .first_cell_hook = envd_first_cell_hook(&envd),
        .metrics = metrics,
    });

    service->main_port.http = http_server_new(service->loop.base, http_settings_of(service));
    service->workspace_port.http = http_server_new(service->loop.base, http_settings_of(service));
    e2b_add_routes(service->main_port.http, service->registry);
    service->jupyter = jupyter_new(service->main_port.http, service->registry, settings->token);
    service->mcp = mcp_new(service->main_port.http, service->registry);
    if (settings->tunnels_ports)
        ports_add_routes(service->main_port.http);
    if (settings->has_checkpoints)
        checkpoint_add_routes(service->main_port.http, service->registry);
    if (settings->has_workspace)
        open_workspace(service, supervisor, sandbox_variables);
    if (settings->is_image_sandbox)
        start_accepting(service);

    loop_run(&service->loop);

    shut_down(service);
    pool_free(pool);
    metrics_free(metrics);
}

/* Opening the ports. */

/* Binds and listens. `option` is the flag that an error tells the user to change. */
static bool listen_on(struct server_port *port, const char *host, int number, const char *option,
                      struct error *err)
{
    if (!listeners_bind(&port->listeners, host, number, option, err))
        return false;
    return listeners_listen(&port->listeners, err);
}

/* Fails if other machines can reach the main port and nothing checks their requests. */
static bool check_exposure(const struct service *service, const char *address, struct error *err)
{
    const struct serve_settings *settings = service->settings;
    if (service->main_port.listeners.is_exposed && settings->token == NULL && !settings->no_auth)
        return error_set(err, ERROR_INVALID,
                         "anyone who can reach %s could run code; give --token, or --no-auth if a "
                         "proxy in front checks requests",
                         address);
    return true;
}

static bool adopt_inherited_socket(struct service *service, struct error *err)
{
    if (!listeners_adopt(&service->main_port.listeners, service->settings->listen_fd, err))
        return false;

    /* Cells must not take the socket over, which they could if they could trace this process. */
    prctl(PR_SET_DUMPABLE, 0);
    return check_exposure(service, "that socket", err);
}

static bool open_ports(struct service *service, struct error *err)
{
    const struct serve_settings *settings = service->settings;
    if (settings->listen_fd != 0)
        return adopt_inherited_socket(service, err);

    if (!listen_on(&service->main_port, settings->host, settings->port, "--port", err))
        return false;
    if (!check_exposure(service, settings->host, err))
        return false;
    if (!settings->has_workspace)
        return true;
    return listen_on(&service->workspace_port, settings->host, settings->workspace_port,
                     "--workspace-port", err);
}

/* The command. */

static bool serve(struct service *service, struct error *err)
{
    const struct serve_settings *settings = service->settings;
    AUTO(list_free) struct list variables = {0};
    if (settings->is_image_sandbox)
        list_add(&variables, text_format("PATH=%s", system_variable("PATH", "")));
    else if (settings->has_workspace)
        variables = home_variables(settings->cwd, settings->python, &settings->account);

    /*
     * With --user, leave the current directory. A request for a file could otherwise go through
     * /proc/self/cwd, and so get past parent directories that are closed to that user.
     */
    if (account_is_other(&settings->account) && chdir("/") < 0)
        return error_errno(err, "cannot enter /");
    if (!open_ports(service, err))
        return false;

    int max_contexts = settings->quotas.max_contexts;
    const struct supervisor_settings supervisor_settings = {
        .max_kernels = max_contexts > 0 ? max_contexts + settings->spares : 0,
        .cgroup_root = settings->cgroup_root,
        .account = &settings->account,
        .interrupt_grace_ms = settings->interrupt_grace_ms,
        .variables = &variables,
    };
    struct supervisor supervisor;
    if (!supervisor_init(&supervisor, service->loop.base, supervisor_settings, err))
        return false;
    bool can_limit = limits_check_enforceable(settings->quotas.limits, supervisor.cgroup_root, err);
    if (can_limit)
        serve_until_stopped(service, &supervisor);
    supervisor_release(&supervisor);
    return can_limit;
}

static int run(char **arguments)
{
    AUTO(serve_settings_free) struct serve_settings settings = {0};
    struct error err;
    if (!serve_settings_read(arguments, &settings, &err))
        return command_usage_error(&serve_command, err.text);

    if (settings.logs_json)
        log_set_formatter(json_log_format);
    struct service service = {.settings = &settings};
    loop_init(&service.loop);
    if (!loop_stop_with(&service.loop, settings.parent_pid, &err) || !serve(&service, &err))
        loop_stop(&service.loop, command_failed(&err));
    listeners_close(&service.main_port.listeners);
    listeners_close(&service.workspace_port.listeners);
    loop_free(&service.loop);
    return service.loop.status;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "run code for E2B's SDKs. Cells run with this process's own rights.",
    .options = serve_options,
    .run = run,
};
