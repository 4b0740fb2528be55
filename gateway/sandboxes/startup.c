/* Takes a sandbox from its start until it is live. */
#include "gateway/sandboxes/connectivity.h"
#include "gateway/sandboxes/launch.h"
#include "gateway/sandboxes/sandbox_internal.h"
#include "protocol/e2b/checkpoint.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    SOCKET_POLL_MS = 5,
    EXIT_WAIT_MS = 1000,   /* for a server that has hung up during the set-up to exit */
    MAX_QUOTED_SIZE = 500, /* of the body of a server's refusal */
};

#define HEALTH_PATH "/health"
#define VARIABLES_PATH "/envs"

/* Becoming ready. */

/* Makes the sandbox a spare, if its server and its network, which start together, are both up. */
static void finish_starting(struct sandbox *sandbox)
{
    if (sandbox->state != SANDBOX_STARTING || !sandbox->is_server_up || sandbox->is_network_opening)
        return;
    sandbox_set_state(sandbox, SANDBOX_SPARE);
    sandbox->observer->became_ready(sandbox);
}

/* Completes the configuring, unless the sandbox would reach its client without its network. */
static void go_live(struct sandbox *sandbox)
{
    if (sandbox->network != NULL && network_is_lost(sandbox->network))
        return; /* on_network_lost follows */
    sandbox_set_state(sandbox, SANDBOX_LIVE);
}

/*
 * The gateway's own requests. HEALTH_PATH completes the start. The configuring sends VARIABLES_PATH
 * and then CHECKPOINT_RESTORE_PATH, if the spec calls for them.
 */

static void configure_after(struct sandbox *sandbox, const char *finished_target);

static void handle_failed_setup_request(struct sandbox *sandbox, int status,
                                        const struct error *err)
{
    const char *request = sandbox->request_target;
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
    sandbox_fail_setup(sandbox, why);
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
    configure_after(sandbox, sandbox->request_target);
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
    sandbox->request_target = request.target;
    sandbox->exchange = http_client_send(sandbox->upstream, request, &observer, sandbox);
}

/* Configuring. */

static void post_json(struct sandbox *sandbox, const char *target, const json_t *body)
{
    AUTO(freep) char *json = memory_check(json_dumps(body, JSON_COMPACT));
    const struct http_client_request request = {
        .method = HTTP_METHOD_POST,
        .target = target,
        .body = span_of(json),
    };
    send_setup_request(sandbox, request);
}

/* Sends the next request that is needed, or else goes live. */
static void configure_after(struct sandbox *sandbox, const char *finished_target)
{
    const struct sandbox_spec *spec = &sandbox->record.spec;
    json_auto_t *variables = connectivity_variables(sandbox);
    json_object_update(variables, spec->variables);
    if (strcmp(finished_target, HEALTH_PATH) == 0 && json_object_size(variables) > 0)
        post_json(sandbox, VARIABLES_PATH, variables);
    else if (strcmp(finished_target, CHECKPOINT_RESTORE_PATH) != 0 &&
             spec->origin.restore_request != NULL)
        post_json(sandbox, CHECKPOINT_RESTORE_PATH, spec->origin.restore_request);
    else
        go_live(sandbox);
}

void sandbox_configure(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    sandbox_spec_free(&sandbox->record.spec);
    sandbox->record.spec = sandbox_spec_copy(spec);
    sandbox_set_state(sandbox, SANDBOX_CONFIGURING);
    struct error err;
    if (connectivity_enforce(sandbox, &err))
        configure_after(sandbox, HEALTH_PATH);
    else
        sandbox_fail_setup(sandbox, err.text);
}

/*
 * Starting: the container's namespaces come first, and then the server, Python and the network
 * start.
 */

static void check_health(struct sandbox *sandbox)
{
    const struct http_client_request request = {.method = HTTP_METHOD_GET, .target = HEALTH_PATH};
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

/* Lets the server run, unless it does already, or must still wait for its files or its network. */
static void run_server_if_ready(struct sandbox *sandbox)
{
    if (sandbox->is_server_started || sandbox->copier != NULL ||
        (sandbox->server_awaits_network && sandbox->is_network_opening))
        return;
    sandbox->is_server_started = true;
    if (!container_release(sandbox->container))
        return;
    if (!launch_server_makes_socket(sandbox)) {
        check_health(sandbox);
        return;
    }
    sandbox->socket_timer = timer_new(sandbox->settings->host->base, on_socket_timer, sandbox);
    timer_start(sandbox->socket_timer, SOCKET_POLL_MS);
}

void sandbox_on_network_opened(struct sandbox *sandbox, const struct error *err)
{
    if (err != NULL) {
        sandbox->is_network_opening = true; /* so that nothing else goes on with the start */
        container_fail(sandbox->container, err);
        return;
    }
    run_server_if_ready(sandbox);
    finish_starting(sandbox);
}

static void on_files_copied(void *arg, const char *output, const struct error *err)
{
    struct sandbox *sandbox = arg;
    sandbox->copier = NULL;
    if (err != NULL)
        container_fail(sandbox->container, err);
    else
        run_server_if_ready(sandbox);
}

static void on_container_started(void *arg, struct container_init init)
{
    struct sandbox *sandbox = arg;
    if (sandbox->fork_child_socket_fd >= 0)
        shared_fork_server_fork_into(sandbox->fork_server, sandbox->fork_server_serial, init.pidfd,
                                     sandbox->fork_child_socket_fd);
    closep(&sandbox->fork_child_socket_fd);
    struct error err;
    if (!launch_copy_saved_files(sandbox, on_files_copied, &err)) {
        container_fail(sandbox->container, &err);
        return;
    }
    run_server_if_ready(sandbox);
    if (sandbox->is_network_opening && !connectivity_open(sandbox, &err))
        sandbox_on_network_opened(sandbox, &err);
}

static void on_output(void *arg, struct span bytes)
{
    struct sandbox *sandbox = arg;
    sandbox->observer->logged(sandbox, bytes);
}

static void make_identity(struct sandbox *sandbox)
{
    struct sandbox_record *record = &sandbox->record;
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    memcpy(sandbox->own_name, digits, SANDBOX_ID_SIZE - 1);
    const char *resumed_id = record->spec.origin.id;
    memcpy(record->id, resumed_id[0] != '\0' ? resumed_id : sandbox->own_name, SANDBOX_ID_SIZE);
    random_key(record->access_token);
    random_key(record->traffic_token);
}

bool sandbox_start(struct sandbox *sandbox, struct sandbox_start_spec start, struct error *err)
{
    static const struct container_observer container_observer = {
        .started = on_container_started,
        .ended = sandbox_on_container_ended,
    };
    const struct sandbox_settings *settings = start.settings;
    bool has_network = settings->slirp4netns_path != NULL && !start.kind->is_offline;
    *sandbox = (struct sandbox){
        .kind = *start.kind,
        .settings = settings,
        .observer = start.observer,
        .fork_server = start.fork_server,
        .socket_fd = -1,
        .fork_child_socket_fd = -1,
        .is_network_opening = has_network,
    };
    if (start.spec != NULL)
        sandbox->record.spec = sandbox_spec_copy(start.spec);
    make_identity(sandbox);

    /* Saved files may have other packages than those that the shared fork server has imported. */
    struct shared_process shared = {0};
    if (sandbox->record.spec.origin.layer_id == NULL)
        shared = shared_fork_server_process(start.fork_server);
    sandbox->fork_server_serial = shared.serial;
    bool imports_preloads = start.kind->template->preload.count > 0 && !shared.has_preloads;
    bool has_start_command = json_object_get(sandbox_config(sandbox), "start") != NULL;
    bool is_restored = sandbox->record.spec.origin.layer_id != NULL;
    sandbox->server_awaits_network =
        has_network && (imports_preloads || has_start_command || is_restored);

    /* Saved contexts may have the variables that name these files, whatever the rules are now. */
    const char *etc_directory = start.kind->template->etc_directory;
    if ((is_restored && !egress_service_write_roots(settings->egress, etc_directory, err)) ||
        !launch_container(sandbox, shared, &container_observer, err)) {
        launch_clean_up(sandbox);
        sandbox_record_free(&sandbox->record);
        return false;
    }

    container_listen_to_output(sandbox->container, on_output, sandbox);
    AUTO(freep) char *socket_path = host_socket_path(settings->host, sandbox->own_name);
    AUTO(endpoint_free) struct endpoint server = endpoint_of_unix_socket(socket_path);
    sandbox->upstream = http_client_new(settings->host->base, &server);
    sandbox_make_timer(sandbox);
    sandbox_set_state(sandbox, SANDBOX_STARTING);
    return true;
}
