#include "gateway/sandboxes/sandbox.h"

#include "gateway/sandboxes/launch.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    SETUP_DEADLINE_MS = 60000,  /* for starting, and again for configuring */
    READY_DEADLINE_MS = 600000, /* in addition, for a ready command */
    SOCKET_POLL_MS = 5,
    EXIT_WAIT_MS = 1000,   /* for a server that has hung up during the set-up to exit */
    MAX_QUOTED_SIZE = 500, /* of the body of a server's refusal */
};

static int64_t now_unix_ms(void)
{
    return system_unix_ns() / 1000000;
}

bool sandbox_has_ready_command(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->kind.template->config, "ready") != NULL;
}

/* State changes. */

static void log_ended(const struct sandbox *sandbox)
{
    const struct log_field fields[] = {
        {.name = "sandbox", .text = sandbox->id},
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
    error_set(&gone, ERROR_UPSTREAM_GONE, "The sandbox was not found");
    http_client_end_all(sandbox->upstream, &gone);
}

/* Enters a state, and sets the timer to suit. Every change of state goes through here. */
static void set_state(struct sandbox *sandbox, enum sandbox_state state)
{
    enum sandbox_state previous = sandbox->state;
    sandbox->state = state;

    switch (state) {
    case SANDBOX_STARTING:
        timer_start(sandbox->timer,
                    SETUP_DEADLINE_MS +
                        (sandbox_has_ready_command(sandbox) ? READY_DEADLINE_MS : 0));
        break;
    case SANDBOX_SPARE:
        event_del(sandbox->timer);
        break;
    case SANDBOX_CONFIGURING:
        timer_start(sandbox->timer, SETUP_DEADLINE_MS);
        container_close_output(sandbox->container);
        break;
    case SANDBOX_LIVE:
        sandbox_set_timeout(sandbox, sandbox->spec.timeout_s);
        sandbox->start_unix_ms = sandbox->end_unix_ms - sandbox->spec.timeout_s * 1000;
        break;
    case SANDBOX_ENDING:
        if (previous == SANDBOX_LIVE && !sandbox->spec.is_startup_check)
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
    set_state(sandbox, SANDBOX_ENDING);
    container_kill(sandbox->container);
}

/* Kills a sandbox that is not live yet. `ended` will report `why`. */
static void fail_setup(struct sandbox *sandbox, const char *why)
{
    free(sandbox->failure);
    sandbox->failure = text_copy(why);
    sandbox_kill(sandbox, "failed");
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox *sandbox = arg;
    sandbox_kill(sandbox, sandbox->state == SANDBOX_LIVE ? "expired" : "too slow");
}

static void on_container_ended(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    struct error err = *why;
    if (sandbox->state != SANDBOX_ENDING) {
        sandbox->end_cause = why->kind == ERROR_NO_SPACE ? "disk full" : "died";
        sandbox->was_lost = true;
        set_state(sandbox, SANDBOX_ENDING);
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
    network_free(sandbox->network);
    launch_clean_up(sandbox);
    if (sandbox->socket_timer != NULL)
        event_free(sandbox->socket_timer);
    event_free(sandbox->timer);
    sandbox_spec_free(&sandbox->spec);
    buffer_free(&sandbox->response);
    free(sandbox->failure);
}

/* While the sandbox is live. */

void sandbox_set_timeout(struct sandbox *sandbox, long seconds)
{
    sandbox->end_unix_ms = now_unix_ms() + seconds * 1000;
    timer_start(sandbox->timer, seconds * 1000);
}

bool sandbox_take_sample(struct sandbox *sandbox, struct error *err)
{
    return sandbox_samples_add(&sandbox->samples, sandbox->container, err);
}

/* Becoming ready. */

/* Makes the sandbox a spare, if its server and its network, which start together, are both up. */
static void finish_starting(struct sandbox *sandbox)
{
    if (sandbox->state != SANDBOX_STARTING || !sandbox->is_server_up || !sandbox->is_network_up)
        return;
    set_state(sandbox, SANDBOX_SPARE);
    sandbox->observer->became_ready(sandbox);
}

/* Completes the configuring, unless the sandbox would reach its client without its network. */
static void go_live(struct sandbox *sandbox)
{
    if (sandbox->network != NULL && network_is_lost(sandbox->network))
        return; /* on_network_lost follows */
    set_state(sandbox, SANDBOX_LIVE);
}

/* The gateway's own requests: GET /health completes the start, and POST /envs the configuring. */

static void handle_failed_setup_request(struct sandbox *sandbox, int status,
                                        const struct error *err)
{
    const char *request = sandbox->state == SANDBOX_STARTING ? "GET /health" : "POST /envs";
    AUTO(freep) char *why = NULL;
    if (err == NULL)
        why = text_format("the sandbox's server answered %s with HTTP %d: %s", request, status,
                          buffer_text(&sandbox->response));
    else
        why = text_format("%s to the sandbox's server failed: %s", request, err->text);

    if (err != NULL && err->kind == ERROR_UPSTREAM_GONE) {
        /* The server is probably exiting, and then its output and status explain more. */
        sandbox->failure = text_copy(why);
        timer_start(sandbox->timer, EXIT_WAIT_MS);
        return;
    }
    fail_setup(sandbox, why);
}

static void on_setup_body(void *arg, struct evbuffer *bytes)
{
    struct buffer *response = &((struct sandbox *)arg)->response;
    size_t size = MIN(evbuffer_get_length(bytes), MAX_QUOTED_SIZE - response->size);
    buffer_add(response, evbuffer_pullup(bytes, (ssize_t)size), size);
}

static void on_setup_response(void *arg, int status, const struct error *err)
{
    struct sandbox *sandbox = arg;
    http_exchange_free(sandbox->exchange);
    sandbox->exchange = NULL;
    if (err != NULL || status != HTTP_STATUS_OK) {
        handle_failed_setup_request(sandbox, status, err);
        return;
    }
    if (sandbox->state == SANDBOX_STARTING) {
        sandbox->is_server_up = true;
        finish_starting(sandbox);
        return;
    }
    go_live(sandbox);
    if (sandbox->state == SANDBOX_LIVE)
        sandbox->observer->became_ready(sandbox);
}

static void send_setup_request(struct sandbox *sandbox, struct http_client_request request)
{
    static const struct http_client_observer observer = {
        .received = on_setup_body,
        .ended = on_setup_response,
    };
    buffer_clear(&sandbox->response);
    sandbox->exchange = http_client_send(sandbox->upstream, request, &observer, sandbox);
}

/* Configuring. */

void sandbox_configure(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    sandbox->spec = sandbox_spec_copy(spec);
    set_state(sandbox, SANDBOX_CONFIGURING);
    if (json_object_size(sandbox->spec.variables) == 0) {
        go_live(sandbox);
        return;
    }
    AUTO(freep) char *json = memory_check(json_dumps(sandbox->spec.variables, JSON_COMPACT));
    const struct http_client_request request = {
        .method = HTTP_METHOD_POST,
        .target = "/envs",
        .body = span_of(json),
    };
    send_setup_request(sandbox, request);
}

/*
 * Starting: the container's namespaces come first, and then the server, Python and the network
 * start.
 */

static void check_health(struct sandbox *sandbox)
{
    const struct http_client_request request = {.method = HTTP_METHOD_GET, .target = "/health"};
    send_setup_request(sandbox, request);
}

static void on_socket_timer(evutil_socket_t fd, short what, void *arg)
{
    struct sandbox *sandbox = arg;
    if (sandbox->state != SANDBOX_STARTING)
        return;
    if (launch_adopt_socket(sandbox))
        check_health(sandbox);
    else
        timer_start(sandbox->socket_timer, SOCKET_POLL_MS);
}

static void run_server(struct sandbox *sandbox)
{
    if (!container_release(sandbox->container))
        return;
    if (!launch_server_makes_socket(sandbox)) {
        check_health(sandbox);
        return;
    }
    sandbox->socket_timer = timer_new(sandbox->settings->host->base, on_socket_timer, sandbox);
    timer_start(sandbox->socket_timer, SOCKET_POLL_MS);
}

static void on_network_opened(void *arg, const struct error *err)
{
    struct sandbox *sandbox = arg;
    if (err != NULL) {
        container_fail(sandbox->container, err);
        return;
    }
    sandbox->is_network_up = true;
    if (sandbox->server_awaits_network)
        run_server(sandbox);
    else
        finish_starting(sandbox);
}

/* A live sandbox keeps running without its network, since it holds its client's files. */
static void on_network_lost(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    if (sandbox->state == SANDBOX_LIVE) {
        const struct log_field fields[] = {
            {.name = "sandbox", .text = sandbox->id},
            {.name = "cause", .text = why->text},
            {0},
        };
        log_event("sandbox_network_lost", fields);
    } else if (sandbox->state != SANDBOX_ENDING) {
        sandbox->was_lost = true;
        fail_setup(sandbox, why->text);
    }
}

struct network_spec sandbox_network_spec(const struct sandbox_settings *settings,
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

static void open_network(struct sandbox *sandbox, pid_t init_pid)
{
    static const struct network_observer observer = {
        .opened = on_network_opened,
        .lost = on_network_lost,
    };
    const struct network_spec spec =
        sandbox_network_spec(sandbox->settings, sandbox->kind.template, init_pid);
    struct error err;
    if (!network_open(spec, &observer, sandbox, &sandbox->network, &err))
        container_fail(sandbox->container, &err);
}

static void on_container_started(void *arg, struct container_init init)
{
    struct sandbox *sandbox = arg;
    if (sandbox->fork_child_socket_fd >= 0)
        shared_fork_server_fork_into(sandbox->fork_server, sandbox->fork_server_serial, init.pidfd,
                                     sandbox->fork_child_socket_fd);
    closep(&sandbox->fork_child_socket_fd);
    if (!sandbox->server_awaits_network)
        run_server(sandbox);
    if (!sandbox->is_network_up)
        open_network(sandbox, init.pid);
}

static void on_output(void *arg, struct span bytes)
{
    struct sandbox *sandbox = arg;
    sandbox->observer->logged(sandbox, bytes);
}

bool sandbox_start(struct sandbox *sandbox, const struct sandbox_settings *settings,
                   const struct sandbox_kind *kind, struct shared_fork_server *fork_server,
                   const struct sandbox_observer *observer, struct error *err)
{
    static const struct container_observer container_observer = {
        .started = on_container_started,
        .ended = on_container_ended,
    };
    struct shared_process shared = shared_fork_server_process(fork_server);
    bool has_network = settings->slirp4netns_path != NULL && !kind->is_offline;
    bool imports_preloads = kind->template->preload.count > 0 && !shared.has_preloads;
    bool has_start_command = json_object_get(kind->template->config, "start") != NULL;
    *sandbox = (struct sandbox){
        .kind = *kind,
        .settings = settings,
        .observer = observer,
        .fork_server = fork_server,
        .fork_server_serial = shared.serial,
        .socket_fd = -1,
        .fork_child_socket_fd = -1,
        .is_network_up = !has_network,
        .server_awaits_network = has_network && (imports_preloads || has_start_command),
    };
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    memcpy(sandbox->id, digits, SANDBOX_ID_SIZE - 1);
    if (!launch_container(sandbox, shared, &container_observer, err)) {
        launch_clean_up(sandbox);
        return false;
    }

    container_listen_to_output(sandbox->container, on_output, sandbox);
    random_key(sandbox->access_token);
    random_key(sandbox->traffic_token);
    AUTO(freep) char *socket_path = host_socket_path(settings->host, sandbox->id);
    AUTO(endpoint_free) struct endpoint server = endpoint_of_unix_socket(socket_path);
    sandbox->upstream = http_client_new(settings->host->base, &server);
    sandbox->timer = timer_new(settings->host->base, on_timer, sandbox);
    set_state(sandbox, SANDBOX_STARTING);
    return true;
}
