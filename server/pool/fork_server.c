#include "server/pool/fork_server.h"

#include "protocol/document.h"
#include "protocol/emit.h"
#include "protocol/fingerprint.h"
#include "server/supervisor/kernel.h"
#include "support/log.h"
#include "support/packet.h"
#include "support/processes.h"
#include "support/system.h"
#include "support/timer.h"

#include <signal.h>
#include <sys/socket.h>

struct fork_server {
    const struct fork_server_observer *observer;
    void *arg;
    struct reaper *reaper;
    struct child_watch process;
    struct tail *output_tail; /* drains the process's stdout and stderr */
    struct event *readable;   /* watches our end of the packet socket, and owns that descriptor */
    struct event *deadline_timer; /* runs during the start, each import and each fork */
    char *importing_module;       /* the module being preloaded, or NULL */
    char *exit_reason;            /* why the process is about to exit, or NULL if unknown */
    json_t *fingerprint;          /* NULL until the fork server is ready */
    size_t module_count;
    bool is_inherited; /* then `process` is watched only once the fork server is ready */
};

static void become_ready(struct fork_server *server, json_t *message)
{
    pid_t pid = (pid_t)json_number_value(json_object_get(message, "pid"));
    struct error ignored;
    if (server->is_inherited && !reaper_watch(server->reaper, &server->process, pid, &ignored))
        return; /* the process has died, and the end of the socket follows */
    evtimer_del(server->deadline_timer);
    text_replace(&server->importing_module, NULL);
    server->fingerprint = json_incref(json_object_get(message, "fingerprint"));
    server->module_count = (size_t)json_number_value(json_object_get(message, "module_count"));
    server->observer->ready(server->arg, server);
}

static void handle_message(struct fork_server *server, json_t *message)
{
    const char *importing_module = document_text(json_object_get(message, "loading"));
    const char *refused = document_text(json_object_get(message, "refused"));

    if (server->fingerprint != NULL) {
        /* Once the fork server is ready, every message answers a fork request. */
        evtimer_del(server->deadline_timer);
        pid_t pid = (pid_t)json_number_value(json_object_get(message, "pid"));
        server->observer->forked(server->arg, pid, refused != NULL ? refused : "");
    } else if (importing_module != NULL) {
        text_replace(&server->importing_module, importing_module);
        timer_start(server->deadline_timer, KERNEL_START_DEADLINE_MS);
    } else if (refused != NULL) {
        text_replace(&server->exit_reason, refused);
    } else if (json_object_get(message, "fingerprint") != NULL) {
        become_ready(server, message);
    }
}

/* Receives and handles one packet, without blocking. Returns false if there was no packet. */
static bool receive_packet(struct fork_server *server)
{
    char packet[PACKET_MAX_SIZE];
    ssize_t size = recv(event_get_fd(server->readable), packet, sizeof packet, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        event_del(server->readable);
    if (size <= 0)
        return false;

    json_auto_t *message = NULL;
    struct error err;
    if (document_parse((struct span){packet, (size_t)size}, &message, &err))
        handle_message(server, message);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct fork_server *server = arg;
    receive_packet(server);
    bool is_socket_closed = !event_pending(server->readable, EV_READ, NULL);
    if (!is_socket_closed || server->process.pid != 0)
        return;

    /* An inherited fork server has ended before it was ready. The callback may free `server`. */
    AUTO(freep)
    char *why = text_copy(server->exit_reason != NULL ? server->exit_reason : "it exited");
    server->observer->exited(server->arg, server, NULL, why);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct fork_server *server = arg;
    text_replace(&server->exit_reason, "it did not answer in time");
    processes_signal_one(server->process.pid, SIGKILL);
}

static void on_exited(struct child_watch *watch, pid_t pid, struct exit_status exit_status)
{
    struct fork_server *server = CONTAINER_OF(watch, struct fork_server, process);
    processes_signal_session(pid, SIGKILL);

    /* The last packets may say which module failed, and why. */
    while (receive_packet(server))
        continue;

    /* Pass copies of the strings, because the callback may free the fork server. */
    AUTO(freep) char *status = exit_status_describe(exit_status);
    AUTO(freep) char *why = NULL;
    if (server->exit_reason != NULL)
        why = text_copy(server->exit_reason);
    else
        why = text_format("Python %s", status);
    AUTO(freep) char *module = NULL;
    if (server->importing_module != NULL)
        module = text_copy(server->importing_module);
    server->observer->exited(server->arg, server, module, why);
}

/* Takes ownership of `socket_fd`. */
static struct fork_server *new_server(const struct supervisor *supervisor, int socket_fd,
                                      const struct fork_server_observer *observer, void *arg)
{
    struct fork_server *server = NEW(struct fork_server);
    *server = (struct fork_server){
        .observer = observer,
        .arg = arg,
        .reaper = supervisor->reaper,
        .process.ended = on_exited,
        .readable = memory_check(
            event_new(supervisor->base, socket_fd, EV_READ | EV_PERSIST, on_readable, server)),
        .deadline_timer = timer_new(supervisor->base, on_deadline, server),
    };
    event_add(server->readable, NULL);
    return server;
}

bool fork_server_start(const struct supervisor *supervisor, const struct kernelspec *spec,
                       const char *cwd, const struct fork_server_observer *observer, void *arg,
                       struct fork_server **out, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    AUTO(closep) int child_fd = ends[1];

    struct fork_server *server = new_server(supervisor, ends[0], observer, arg);
    const struct launch_options options = {
        .spec = spec,
        .connection_file = "",
        .cwd = cwd,
        .input_fd = child_fd,
    };
    pid_t pid;
    if (!supervisor_launch(supervisor, options, &pid, &server->output_tail, err) ||
        !reaper_watch(supervisor->reaper, &server->process, pid, err)) {
        fork_server_freep(&server);
        return false;
    }
    timer_start(server->deadline_timer, KERNEL_START_DEADLINE_MS);
    *out = server;
    return true;
}

/* Sends an inherited fork server the settings that it would have had if we had started it. */
static bool send_settings(struct fork_server *server, const struct supervisor *supervisor,
                          const struct python_settings *settings, const char *cwd,
                          struct error *err)
{
    AUTO(list_free) struct list variables = {0};
    list_add_each(&variables, (const char *const *)environ);
    supervisor_add_variables(supervisor, cwd, &variables);
    AUTO(closep) int environment_fd = system_memory_file_of_list(&variables);
    if (environment_fd < 0)
        return error_errno(err, "cannot write the environment");
    AUTO(closep) int output_fd = -1;
    if (!tail_new(supervisor->base, &server->output_tail, &output_fd, err))
        return false;

    AUTO(buffer_free) struct buffer message = {0};
    emit_begin_object(&message);
    emit_text_member(&message, "cwd", cwd);
    emit_integer_member(&message, "max_data_mb", settings->max_data_mb);
    emit_end_object(&message);
    const struct packet_fds fds = {{environment_fd, output_fd}, 2};
    if (!packet_send(event_get_fd(server->readable), buffer_span(&message), fds))
        return error_errno(err, "cannot reach the inherited fork server");
    return true;
}

/*
 * There is no deadline. Until the process reports, it may not be confined yet, so no cell may run
 * beside it. The gateway ends a sandbox that takes too long.
 */
struct fork_server *fork_server_inherit(const struct supervisor *supervisor,
                                        const struct python_settings *settings, const char *cwd,
                                        const struct fork_server_observer *observer, void *arg)
{
    struct fork_server *server = new_server(supervisor, settings->fork_server_fd, observer, arg);
    server->is_inherited = true;
    struct error err;
    if (!send_settings(server, supervisor, settings, cwd, &err)) {
        log_line("%s", err.text);
        shutdown(settings->fork_server_fd, SHUT_WR); /* makes the process exit */
    }
    return server;
}

void fork_server_freep(struct fork_server **pointer)
{
    struct fork_server *server = *pointer;
    if (server == NULL)
        return;
    *pointer = NULL;
    if (server->process.pid != 0)
        processes_signal_session(server->process.pid, SIGKILL);
    reaper_unwatch(&server->process);

    int fd = event_get_fd(server->readable);
    event_free(server->readable);
    close(fd);
    event_free(server->deadline_timer);
    tail_free(server->output_tail);
    json_decref(server->fingerprint);
    free(server->importing_module);
    free(server->exit_reason);
    free(server);
}

bool fork_server_is_stale(const struct fork_server *server)
{
    return fingerprint_is_stale(server->fingerprint);
}

size_t fork_server_module_count(const struct fork_server *server)
{
    return server->module_count;
}

void fork_server_request_fork(struct fork_server *server, const char *connection_file)
{
    AUTO(buffer_free) struct buffer request = {0};
    emit_object_of(&request, "connection_file", span_of(connection_file));

    /* A failed send needs no handling: either the process has died, or the deadline kills it. */
    send(event_get_fd(server->readable), request.data, request.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    timer_start(server->deadline_timer, KERNEL_FORK_DEADLINE_MS);
}
