#include "gateway/sandboxes/sandbox.h"

#include "gateway/network/network.h"
#include "gateway/templates/mounts.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>
#include <sys/socket.h>

enum {
    SETUP_DEADLINE_MS = 60000, /* for starting, and again for configuring */
    EXIT_WAIT_MS = 1000,       /* for a server that has hung up during the set-up to exit */
    MAX_QUOTED_SIZE = 500,     /* of the body of a server's refusal */
};

static int64_t now_unix_ms(void)
{
    return system_unix_ns() / 1000000;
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
        timer_start(sandbox->timer, SETUP_DEADLINE_MS);
        break;
    case SANDBOX_SPARE:
        event_del(sandbox->timer);
        break;
    case SANDBOX_CONFIGURING:
        timer_start(sandbox->timer, SETUP_DEADLINE_MS);
        bubblewrap_close_output(sandbox->bubblewrap);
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
    bubblewrap_kill(sandbox->bubblewrap);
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

static void on_bubblewrap_ended(void *arg, const struct error *why)
{
    struct sandbox *sandbox = arg;
    struct error err = *why;
    if (sandbox->state != SANDBOX_ENDING) {
        sandbox->end_cause = "died";
        sandbox->was_lost = true;
        set_state(sandbox, SANDBOX_ENDING);
    } else if (sandbox->failure != NULL) {
        error_fill(&err, ERROR_SYSTEM, 0, "%s", sandbox->failure);
    } else {
        error_prefix(&err, "%s", sandbox->end_cause);
    }
    sandbox->observer->ended(sandbox, &err);
}

/* Undoes start_bubblewrap, even one that has failed. */
static void free_bubblewrap(struct sandbox *sandbox)
{
    if (sandbox->bubblewrap != NULL)
        bubblewrap_free(sandbox->bubblewrap);
    closep(&sandbox->copy_socket_fd);
    unlinkat(sandbox->settings->host->sockets_fd, sandbox->id, 0);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    sandbox_kill(sandbox, "freed");
    http_client_free(sandbox->upstream);
    network_free(sandbox->network);
    free_bubblewrap(sandbox);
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
    return sandbox_samples_add(&sandbox->samples, sandbox->bubblewrap, err);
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

/* Starting: bubblewrap makes the namespaces, and then the server, Python and the network start. */

static void run_server(struct sandbox *sandbox)
{
    if (!bubblewrap_release(sandbox->bubblewrap))
        return;
    const struct http_client_request request = {.method = HTTP_METHOD_GET, .target = "/health"};
    send_setup_request(sandbox, request);
}

static void on_network_opened(void *arg, const struct error *err)
{
    struct sandbox *sandbox = arg;
    if (err != NULL) {
        bubblewrap_fail(sandbox->bubblewrap, err);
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

static void open_network(struct sandbox *sandbox, pid_t init_pid)
{
    static const struct network_observer observer = {
        .opened = on_network_opened,
        .lost = on_network_lost,
    };
    struct host *host = sandbox->settings->host;
    const struct network_spec spec = {
        .pid = init_pid,
        .allowed_ranges = sandbox->kind.template->allowed_ranges,
        .allowed_range_count = sandbox->kind.template->allowed_range_count,
        .slirp4netns_path = sandbox->settings->slirp4netns_path,
        .resolver = sandbox->settings->resolver,
        .base = host->base,
        .reaper = host->reaper,
    };
    struct error err;
    if (!network_open(spec, &observer, sandbox, &sandbox->network, &err))
        bubblewrap_fail(sandbox->bubblewrap, &err);
}

static void on_bubblewrap_started(void *arg, struct bubblewrap_init init)
{
    struct sandbox *sandbox = arg;
    if (sandbox->copy_socket_fd >= 0)
        shared_fork_server_enter(sandbox->fork_server, sandbox->fork_server_serial, init.pidfd,
                                 sandbox->copy_socket_fd);
    closep(&sandbox->copy_socket_fd);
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

/* Returns the command line of the sandbox's server. The caller frees the list. */
static struct list make_server_command(const struct sandbox *sandbox)
{
    struct list command = {0};
    LIST_ADD(&command, SANDBOX_CELLRUN_PATH "/cellrun", "serve", "--listen-fd=3", "--workspace",
             "--tunnel-ports", "--no-auth", "--log-format=text", "--spares=0",
             "--cwd=" SANDBOX_HOME_PATH, "--python=" SANDBOX_VENV_PATH "/bin/python");
    LIST_ADD(&command, "--header-timeout=0", "--body-timeout=0"); /* the gateway keeps these */
    list_add(&command, text_format("--max-upload-mb=%d", sandbox->settings->max_upload_mb));
    if (sandbox->copy_socket_fd >= 0)
        LIST_ADD(&command, "--fork-server-fd=4");
    const struct list *preload = &sandbox->kind.template->preload;
    for (size_t i = 0; i < preload->count; i++)
        list_add(&command, text_format("--preload=%s", preload->items[i]));
    return command;
}

/* Starts bwrap, with the sockets that the server inherits. */
static bool start_bubblewrap(struct sandbox *sandbox, struct shared_process shared,
                             struct error *err)
{
    static const struct bubblewrap_observer observer = {
        .started = on_bubblewrap_started,
        .ended = on_bubblewrap_ended,
    };
    struct host *host = sandbox->settings->host;
    const struct sandbox_kind *kind = &sandbox->kind;
    AUTO(list_free) struct list options = {0};
    if (!mounts_refresh(host, kind->template, kind->disk_mb, &options, err))
        return false;

    AUTO(closep) int listener_fd = host_listen(host, sandbox->id);
    int ends[2] = {-1, -1};
    if (listener_fd < 0 ||
        (shared.serial != 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0))
        return error_errno(err, "cannot prepare a sandbox");
    AUTO(closep) int server_socket_fd = ends[0];
    sandbox->copy_socket_fd = ends[1];

    AUTO(list_free) struct list command = make_server_command(sandbox);
    const struct bubblewrap_spec spec = {
        .sandbox_id = sandbox->id,
        .options = &options,
        .command = &command,
        .command_fds = {listener_fd, MAX(server_socket_fd, 0)},
        .user_namespace_fd = shared.user_namespace_fd,
        .limits = kind->limits,
    };
    if (!bubblewrap_start(host, spec, &observer, sandbox, &sandbox->bubblewrap, err))
        return false;

    /* The server does not run yet, so this is the first packet that the copy reads. */
    if (server_socket_fd < 0)
        return true;
    return bubblewrap_send_confinement(sandbox->bubblewrap, server_socket_fd, err);
}

bool sandbox_start(struct sandbox *sandbox, const struct sandbox_settings *settings,
                   const struct sandbox_kind *kind, struct shared_fork_server *fork_server,
                   const struct sandbox_observer *observer, struct error *err)
{
    struct shared_process shared = shared_fork_server_process(fork_server);
    bool has_network = settings->slirp4netns_path != NULL && !kind->is_offline;
    bool imports_preloads = kind->template->preload.count > 0 && !shared.has_preloads;
    *sandbox = (struct sandbox){
        .kind = *kind,
        .settings = settings,
        .observer = observer,
        .fork_server = fork_server,
        .fork_server_serial = shared.serial,
        .copy_socket_fd = -1,
        .is_network_up = !has_network,
        .server_awaits_network = has_network && imports_preloads,
    };
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    memcpy(sandbox->id, digits, SANDBOX_ID_SIZE - 1);
    if (!start_bubblewrap(sandbox, shared, err)) {
        free_bubblewrap(sandbox);
        return false;
    }

    bubblewrap_listen_to_output(sandbox->bubblewrap, on_output, sandbox);
    random_key(sandbox->access_token);
    random_key(sandbox->traffic_token);
    AUTO(freep) char *socket_path = host_socket_path(settings->host, sandbox->id);
    AUTO(endpoint_free) struct endpoint server = endpoint_of_unix_socket(socket_path);
    sandbox->upstream = http_client_new(settings->host->base, &server);
    sandbox->timer = timer_new(settings->host->base, on_timer, sandbox);
    set_state(sandbox, SANDBOX_STARTING);
    return true;
}
