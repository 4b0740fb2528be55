/* cellrun serve: wires the parts together, runs the loop, and takes them apart again. */
#include "server/cli/command.h"
#include "server/interpreter/readiness.h"
#include "server/interpreter/routes.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <signal.h>

#define SANDBOX_HOME "/home/user"

enum {
    SDK_DEBUG_PORT = 49999,
    STOP_DEADLINE_MS = 2000,
};

struct settings {
    char *host;
    int port;
    char *cwd;
    char *python;
    char *node;
    int max_data_mb;
    struct list preload;
    int spares;
};

static const struct option_row options[] = {
    {"host", "HOST", "localhost", "The address to listen on; localhost means 127.0.0.1 and ::1.",
     option_parse_host, offsetof(struct settings, host)},
    {"port", "PORT", "49999", "The port to listen on; 0 picks a free one.", option_parse_port,
     offsetof(struct settings, port)},
    {"cwd", "DIRECTORY", NULL,
     "Where contexts start. Default: " SANDBOX_HOME " if it is writable, else the current one.",
     option_parse_directory, offsetof(struct settings, cwd)},
    INTERPRETER_OPTIONS(struct settings),
    {"preload", "MODULES", NULL,
     "Modules that new Python contexts have imported already, with commas between.",
     option_parse_names, offsetof(struct settings, preload)},
    {"spares", "COUNT", "2", "How many Python kernels wait, connected, for new contexts.",
     option_parse_count, offsetof(struct settings, spares)},
    {"max-data-mb", "MIB", "128",
     "A Python result's json, data or chart is left out past this size.", option_parse_count,
     offsetof(struct settings, max_data_mb)},
    {0},
};

struct service {
    const struct settings *settings;
    struct listeners listeners;
    struct event_base *base;
    struct http_server *http;
    struct registry *registry;
    bool has_first_context;
    bool stopping;
    int status;
};

static void settings_free(struct settings *settings)
{
    free(settings->host);
    free(settings->cwd);
    free(settings->python);
    free(settings->node);
    list_free(&settings->preload);
}

static bool read_settings(char **arguments, struct settings *settings, struct error *err)
{
    if (!options_parse(options, arguments, settings, err))
        return false;
    if (settings->python == NULL)
        settings->python = system_default_python();
    if (settings->cwd != NULL)
        return true;
    bool has_home = system_can_enter(SANDBOX_HOME) && access(SANDBOX_HOME, W_OK) == 0;
    settings->cwd = has_home ? text_copy(SANDBOX_HOME) : getcwd(NULL, 0);
    return settings->cwd != NULL || error_errno(err, "--cwd is needed: the current directory");
}

static void announce(const struct settings *settings, int port)
{
    const char *host = settings->host;
    bool is_ipv6 = strchr(host, ':') != NULL;
    bool covers_localhost = !strcmp(host, "localhost") || !strcmp(host, "127.0.0.1") ||
                            !strcmp(host, "0.0.0.0") || !strcmp(host, "::");
    AUTO(freep) char *url = text_format(is_ipv6 ? "http://[%s]:%d" : "http://%s:%d", host, port);

    printf("cellrun " CELLRUN_VERSION " listening on %s with cwd %s; for the SDKs: export "
           "E2B_DEBUG=true",
           url, settings->cwd);
    if (!covers_localhost || port != SDK_DEBUG_PORT)
        printf(" E2B_SANDBOX_URL=%s", url);
    putchar('\n');
    fflush(stdout);
}

static void stop(struct service *service, int status)
{
    if (service->stopping)
        return;
    service->stopping = true;
    service->status = status;
    event_base_loopbreak(service->base);
}

/* Early clients have been waiting in the listeners' backlog. */
static void on_first_context(void *arg, struct context *context, const struct error *err)
{
    struct service *service = arg;
    if (err == NULL) {
        /* Listed from the start, as E2B's is, though it has no kernel until it is used. */
        struct context *listed;
        struct error why;
        if (!registry_default(service->registry, "javascript", &listed, &why))
            log_line("%s", why.text);
        http_server_accept(service->http, &service->listeners);
        announce(service->settings, service->listeners.port);
    } else if (!service->stopping) {
        log_line("%s", err->text);
        stop(service, EXIT_FAILURE);
    }
}

static void on_pool_renewed(void *arg)
{
    struct service *service = arg;
    struct context *first;
    struct error err;
    if (service->has_first_context)
        registry_refresh_default(service->registry); /* so that it has the preloaded modules too */
    else if (registry_default(service->registry, NULL, &first, &err))
        readiness_await(first, on_first_context, service);
    else
        on_first_context(service, NULL, &err);
    service->has_first_context = true;
}

static void on_stop_signal(evutil_socket_t number, short what, void *arg)
{
    stop(arg, EXIT_SUCCESS);
}

static void do_nothing(evutil_socket_t fd, short what, void *arg)
{
}

/* Runs the loop until the kernels are reaped and the clients have been told, or time is up. */
static void wind_down(struct service *service)
{
    registry_close(service->registry);
    struct event *deadline = timer_new(service->base, do_nothing, NULL);
    timer_start(deadline, STOP_DEADLINE_MS);
    while (evtimer_pending(deadline, NULL) &&
           (!registry_is_empty(service->registry) || http_server_is_streaming(service->http)))
        event_base_loop(service->base, EVLOOP_ONCE);
    event_base_loop(service->base, EVLOOP_ONCE | EVLOOP_NONBLOCK); /* sends the short replies */
    event_free(deadline);
}

static void run_loop(struct service *service)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct event *watches[COUNT_OF(stop_signals)];
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        watches[i] =
            memory_check(evsignal_new(service->base, stop_signals[i], on_stop_signal, service));
        /* nohup ignores SIGHUP for us, and that must hold. */
        if (stop_signals[i] != SIGHUP || signal(SIGHUP, SIG_IGN) != SIG_IGN)
            evsignal_add(watches[i], NULL);
    }

    event_base_dispatch(service->base);
    wind_down(service);

    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        event_free(watches[i]);
}

static bool serve(struct service *service, struct error *err)
{
    const struct settings *settings = service->settings;
    struct supervisor supervisor;
    if (!listeners_open(&service->listeners, settings->host, settings->port, err) ||
        !supervisor_init(&supervisor, service->base, err))
        return false;

    const struct python_settings python = {settings->python, settings->max_data_mb,
                                           &settings->preload, settings->spares};
    struct pool *pool = pool_new(&supervisor, python, settings->cwd, on_pool_renewed, service);
    service->registry = registry_new((struct registry_settings){
        .supervisor = &supervisor,
        .installation = {pool, settings->python, settings->node},
        .cwd = settings->cwd,
    });
    service->http = http_server_new(service->base);
    interpreter_add_routes(service->http, service->registry);

    run_loop(service);

    registry_free(service->registry);
    http_server_free(service->http);
    pool_free(pool);
    supervisor_release(&supervisor);
    return true;
}

static int run(char **arguments)
{
    AUTO(settings_free) struct settings settings = {0};
    struct error err;
    if (!read_settings(arguments, &settings, &err)) {
        log_line("%s; see cellrun serve --help", err.text);
        return EXIT_USAGE;
    }

    signal(SIGPIPE, SIG_IGN);
    struct service service = {.settings = &settings, .base = memory_check(event_base_new())};
    if (!serve(&service, &err)) {
        log_line("%s", err.text);
        service.status = EXIT_FAILURE;
    }
    listeners_close(&service.listeners);
    event_base_free(service.base);
    return service.status;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "run code for E2B's SDKs. Cells run with this process's own rights.",
    .options = options,
    .run = run,
};
