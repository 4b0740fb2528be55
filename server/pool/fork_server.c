#include "server/pool/fork_server.h"

#include "protocol/document.h"
#include "protocol/emit.h"
#include "server/supervisor/kernel.h"
#include "support/processes.h"
#include "support/timer.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    MAX_PACKET_SIZE = 64 * 1024
};

struct fork_server {
    const struct fork_server_observer *observer;
    void *arg;
    struct child_watch process;
    struct tail *output_tail; /* drains the process's stdout and stderr */
    struct event *readable;   /* watches our end of the packet socket, and owns that descriptor */
    struct event *deadline_timer; /* runs during the start, each import and each fork */
    char *importing_module;       /* the module being preloaded, or NULL */
    char *exit_reason;            /* why the process is about to exit, or NULL if unknown */

    /*
     * Maps the directories that hold Python's packages to their modification times, as strings in
     * nanoseconds. NULL until the fork server is ready.
     */
    json_t *directory_mtimes;
};

static void replace_text(char **field, const char *text)
{
    free(*field);
    *field = text != NULL ? text_copy(text) : NULL;
}

static void handle_message(struct fork_server *server, json_t *message)
{
    const char *importing_module = document_text(json_object_get(message, "loading"));
    const char *refused = document_text(json_object_get(message, "refused"));
    json_t *directory_mtimes = json_object_get(message, "stamps");

    if (server->directory_mtimes != NULL) {
        /* Once the fork server is ready, every message answers a fork request. */
        evtimer_del(server->deadline_timer);
        pid_t pid = (pid_t)json_number_value(json_object_get(message, "pid"));
        server->observer->forked(server->arg, pid, refused != NULL ? refused : "");
    } else if (importing_module != NULL) {
        replace_text(&server->importing_module, importing_module);
        timer_start(server->deadline_timer, KERNEL_START_DEADLINE_MS);
    } else if (refused != NULL) {
        replace_text(&server->exit_reason, refused);
    } else if (directory_mtimes != NULL) {
        evtimer_del(server->deadline_timer);
        replace_text(&server->importing_module, NULL);
        server->directory_mtimes = json_incref(directory_mtimes);
        server->observer->ready(server->arg, server);
    }
}

/* Receives and handles one packet, without blocking. Returns false if there was no packet. */
static bool receive_packet(struct fork_server *server)
{
    char packet[MAX_PACKET_SIZE];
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
    receive_packet(arg);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct fork_server *server = arg;
    replace_text(&server->exit_reason, "it did not answer in time");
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

bool fork_server_start(const struct supervisor *supervisor, const struct kernelspec *spec,
                       const char *cwd, const struct fork_server_observer *observer, void *arg,
                       struct fork_server **out, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    AUTO(closep) int child_fd = ends[1];

    struct fork_server *server = NEW(struct fork_server);
    *server = (struct fork_server){
        .observer = observer,
        .arg = arg,
        .process.ended = on_exited,
        .readable = memory_check(
            event_new(supervisor->base, ends[0], EV_READ | EV_PERSIST, on_readable, server)),
        .deadline_timer = timer_new(supervisor->base, on_deadline, server),
    };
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
    event_add(server->readable, NULL);
    timer_start(server->deadline_timer, KERNEL_START_DEADLINE_MS);
    *out = server;
    return true;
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
    json_decref(server->directory_mtimes);
    free(server->importing_module);
    free(server->exit_reason);
    free(server);
}

bool fork_server_is_stale(const struct fork_server *server)
{
    const char *directory;
    json_t *recorded_mtime;
    json_object_foreach(server->directory_mtimes, directory, recorded_mtime) {
        struct stat info = {0};
        stat(directory, &info);
        long long mtime_ns = info.st_mtim.tv_sec * 1000000000LL + info.st_mtim.tv_nsec;
        const char *recorded_ns = document_text(recorded_mtime);
        if (recorded_ns == NULL || mtime_ns != strtoll(recorded_ns, NULL, 10))
            return true;
    }
    return false;
}

void fork_server_request_fork(struct fork_server *server, const char *connection_file)
{
    AUTO(buffer_free) struct buffer request = {0};
    emit_object_of(&request, "connection_file", span_of(connection_file));

    /* A failed send needs no handling: either the process has died, or the deadline kills it. */
    send(event_get_fd(server->readable), request.data, request.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    timer_start(server->deadline_timer, KERNEL_FORK_DEADLINE_MS);
}
