#include "gateway/sandboxes/shared_fork_server.h"

#include "gateway/isolation/container.h"
#include "gateway/templates/mounts.h"
#include "protocol/document.h"
#include "protocol/fingerprint.h"
#include "support/log.h"
#include "support/packet.h"
#include "support/system.h"
#include "support/timer.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>

enum {
    IMPORT_DEADLINE_MS = 60000, /* for Python's start, and again for each module */
    FORK_DEADLINE_MS = 5000,
    MAX_SANDBOX_WAIT_MS = 5000,
    MAX_IMPORT_ATTEMPTS = 3, /* for a process that dies during its imports, and gives no reason */

    /* After each restart, the delay before the next restart doubles and grows by the step. */
    RESTART_DELAY_STEP_MS = 250,
    MAX_RESTART_DELAY_MS = 60000,
};

/* One process, from its start until we let go of it. */
struct process {
    struct container *container; /* NULL while there is no process */
    struct event *readable;      /* watches our end of the socket, and owns that descriptor */
    int user_namespace_fd;
    struct list modules;    /* those that it preloads */
    char *importing_module; /* or NULL */
    char *exit_reason;      /* why it is about to exit, or NULL if unknown */
    json_t *fingerprint;    /* NULL until it is ready */
    int pending_forks;
};

struct shared_fork_server {
    struct host *host;
    const struct sandbox_template *template;
    void (*changed)(void *arg);
    void *arg;

    struct process process;
    unsigned long start_count;
    struct list unusable_modules; /* not even a sandbox can preload these */
    int failed_import_count;      /* how often in a row the process has died during its imports */
    bool can_share_preloads;
    bool has_logged_failure; /* since the last fork that worked */
    int64_t started_at_ms;
    long restart_delay_ms; /* backoff for the next restart; reset after a minute's uptime */
    struct event *deadline_timer;
    struct event *restart_timer;
    struct event *sandbox_wait_timer; /* new sandboxes wait while this is pending */
};

static void start(struct shared_fork_server *server);

static void log_failure_once(struct shared_fork_server *server, const char *why)
{
    if (!server->has_logged_failure)
        log_line("warning: sandboxes of \"%s\" start slowly without their shared fork server: %s",
                 server->template->names.items[0], why);
    server->has_logged_failure = true;
}

/* Ending and restarting. */

static void stop(struct shared_fork_server *server)
{
    struct process *process = &server->process;
    if (process->container != NULL)
        container_free(process->container);
    if (process->readable != NULL) {
        int fd = event_get_fd(process->readable);
        event_free(process->readable);
        close(fd);
    }
    closep(&process->user_namespace_fd);
    list_free(&process->modules);
    free(process->importing_module);
    free(process->exit_reason);
    json_decref(process->fingerprint);
    *process = (struct process){.user_namespace_fd = -1};
    event_del(server->deadline_timer);
}

static void release_waiting_sandboxes(struct shared_fork_server *server)
{
    timer_start(server->sandbox_wait_timer, 0);
}

/* Restarts at once the first time, and with exponential backoff if that keeps being needed. */
static void schedule_restart(struct shared_fork_server *server)
{
    stop(server);
    if (system_monotonic_ms() - server->started_at_ms > MAX_RESTART_DELAY_MS)
        server->restart_delay_ms = 0;
    long delay_ms = server->restart_delay_ms;
    timer_start(server->restart_timer, delay_ms);
    timer_start(server->sandbox_wait_timer, delay_ms == 0 ? MAX_SANDBOX_WAIT_MS : 0);
    server->restart_delay_ms = MIN(2 * delay_ms + RESTART_DELAY_STEP_MS, MAX_RESTART_DELAY_MS);
}

static void on_restart_timer(evutil_socket_t fd, short what, void *arg)
{
    start(arg);
}

static void on_sandbox_wait_timer(evutil_socket_t fd, short what, void *arg)
{
    struct shared_fork_server *server = arg;
    server->changed(server->arg);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg)
{
    struct shared_fork_server *server = arg;
    text_replace(&server->process.exit_reason, "it did not answer in time");
    container_kill(server->process.container);
}

/* Messages. */

static void become_ready(struct shared_fork_server *server, json_t *fingerprint)
{
    text_replace(&server->process.importing_module, NULL);
    server->failed_import_count = 0;

    /* Keep only the paths that are the same on the host and in the process's mounts. */
    const char *path;
    json_t *mtime;
    void *next;
    json_object_foreach_safe(fingerprint, next, path, mtime)
        if (!mounts_show_in_place(server->template, path))
            json_object_del(fingerprint, path);

    /* This counts as a failure, so that restarts back off during a long installation. */
    if (fingerprint_is_stale(fingerprint)) {
        text_replace(&server->process.exit_reason, "the host's packages changed while it started");
        container_kill(server->process.container);
        return;
    }
    server->process.fingerprint = json_incref(fingerprint);
    event_del(server->deadline_timer);
    release_waiting_sandboxes(server);
}

/* `refused` is NULL if the fork has worked. */
static void handle_fork_reply(struct shared_fork_server *server, const char *refused)
{
    server->process.pending_forks--;
    if (server->process.pending_forks > 0)
        timer_start(server->deadline_timer, FORK_DEADLINE_MS);
    else
        event_del(server->deadline_timer);
    if (refused != NULL)
        log_failure_once(server, refused);
    else
        server->has_logged_failure = false;
}

static void handle_message(struct shared_fork_server *server, json_t *message)
{
    struct process *process = &server->process;
    const char *importing_module = document_text(json_object_get(message, "loading"));
    const char *refused = document_text(json_object_get(message, "refused"));
    json_t *fingerprint = json_object_get(message, "fingerprint");

    if (process->fingerprint != NULL) {
        handle_fork_reply(server, refused);
    } else if (importing_module != NULL) {
        text_replace(&process->importing_module, importing_module);
        timer_start(server->deadline_timer, IMPORT_DEADLINE_MS);
    } else if (refused != NULL) {
        text_replace(&process->exit_reason, refused);
    } else if (fingerprint != NULL) {
        become_ready(server, fingerprint);
    }
}

/* Handles every packet that is waiting. */
static void receive_messages(struct shared_fork_server *server)
{
    struct event *readable = server->process.readable;
    AUTO(buffer_free) struct buffer packet = {0};
    struct packet_fds fds;
    for (; packet_receive(event_get_fd(readable), &packet, &fds); buffer_clear(&packet)) {
        packet_fds_close(&fds);
        json_auto_t *message = NULL;
        struct error ignored;
        if (document_parse(buffer_span(&packet), &message, &ignored))
            handle_message(server, message);
    }
    if (errno != EAGAIN)
        event_del(readable); /* on_ended follows, if need be because of the deadline */
    packet_fds_close(&fds);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    receive_messages(arg);
}

/* Events of bubblewrap. */

static void on_started(void *arg, struct container_init init)
{
    struct process *process = &((struct shared_fork_server *)arg)->process;
    process->user_namespace_fd = fcntl(init.user_namespace_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (process->user_namespace_fd >= 0) {
        container_release(process->container);
        return;
    }
    struct error err;
    error_fill(&err, ERROR_SYSTEM, errno, "cannot hold its user namespace");
    container_fail(process->container, &err);
}

static void on_ended(void *arg, const struct error *why)
{
    struct shared_fork_server *server = arg;
    const struct process *process = &server->process;
    receive_messages(server);
    const char *reason = process->exit_reason != NULL ? process->exit_reason : why->text;

    if (process->importing_module != NULL &&
        (process->exit_reason != NULL || ++server->failed_import_count >= MAX_IMPORT_ATTEMPTS)) {
        log_line("warning: each sandbox of \"%s\" must import its modules itself, because the "
                 "shared fork server failed after it began to import \"%s\": %s",
                 server->template->names.items[0], process->importing_module, reason);
        server->can_share_preloads = false;
        stop(server);
        start(server);
        return;
    }
    /* If bubblewrap cannot run at all, the start of a sandbox reports that. */
    if (why->kind != ERROR_FORBIDDEN)
        log_failure_once(server, reason);
    schedule_restart(server);
}

/* Starting. */

/* Returns the command line, which the caller frees. */
static struct list make_command(const struct list *modules)
{
    AUTO(buffer_free) struct buffer names = {0};
    for (size_t i = 0; i < modules->count; i++)
        buffer_printf(&names, "%s,", modules->items[i]);
    struct list command = {0};
    LIST_ADD(&command, SANDBOX_CELLRUN_PATH "/cellrun-python", "--python",
             SANDBOX_VENV_PATH "/bin/python", "--shared", buffer_text(&names));
    return command;
}

static bool spawn_process(struct shared_fork_server *server, struct error *err)
{
    static const struct container_observer observer = {.started = on_started, .ended = on_ended};

    const struct sandbox_template *template = server->template;
    struct process *process = &server->process;
    if (server->can_share_preloads)
        list_add_all(&process->modules, &template->preload);
    for (size_t i = 0; i < server->unusable_modules.count; i++)
        list_remove(&process->modules, server->unusable_modules.items[i]);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");
    AUTO(closep) int child_fd = ends[1];
    evutil_make_socket_nonblocking(ends[0]);
    process->readable = memory_check(
        event_new(server->host->base, ends[0], EV_READ | EV_PERSIST, on_readable, server));
    event_add(process->readable, NULL);

    AUTO(list_free) struct list options = {0};
    if (!mounts_refresh(server->host, template, (struct mounts_spec){.tmpfs_mb = template->disk_mb},
                        &options, err))
        return false;
    AUTO(list_free) struct list command = make_command(&process->modules);
    const struct container_spec spec = {
        .options = &options, .command = &command, .command_fds = {child_fd}};
    return container_start(server->host, spec, &observer, server, &process->container, err);
}

static void start(struct shared_fork_server *server)
{
    server->start_count++;
    server->started_at_ms = system_monotonic_ms();
    struct error err;
    if (!spawn_process(server, &err)) {
        log_failure_once(server, err.text);
        schedule_restart(server);
        return;
    }
    timer_start(server->deadline_timer, IMPORT_DEADLINE_MS);
    timer_start(server->sandbox_wait_timer, MAX_SANDBOX_WAIT_MS);
}

struct shared_fork_server *shared_fork_server_new(struct host *host,
                                                  const struct sandbox_template *template,
                                                  void (*changed)(void *arg), void *arg)
{
    struct shared_fork_server *server = NEW(struct shared_fork_server);
    *server = (struct shared_fork_server){
        .host = host,
        .template = template,
        .changed = changed,
        .arg = arg,
        .process.user_namespace_fd = -1,
        .can_share_preloads = true,
        .deadline_timer = timer_new(host->base, on_deadline, server),
        .restart_timer = timer_new(host->base, on_restart_timer, server),
        .sandbox_wait_timer = timer_new(host->base, on_sandbox_wait_timer, server),
    };
    list_add_all(&server->unusable_modules, &template->missing_preload);
    if (template->has_shared_fork_server)
        start(server);
    return server;
}

void shared_fork_server_free(struct shared_fork_server *server)
{
    stop(server);
    list_free(&server->unusable_modules);
    event_free(server->deadline_timer);
    event_free(server->restart_timer);
    event_free(server->sandbox_wait_timer);
    free(server);
}

/* Serving sandboxes. */

static void restart_with_preloads(struct shared_fork_server *server)
{
    server->can_share_preloads = true;
    server->failed_import_count = 0;
    event_del(server->restart_timer);
    stop(server);
    start(server);
}

void shared_fork_server_refresh(struct shared_fork_server *server)
{
    if (server->process.fingerprint != NULL && fingerprint_is_stale(server->process.fingerprint))
        restart_with_preloads(server);
}

void shared_fork_server_leave_out(struct shared_fork_server *server, const struct list *modules)
{
    if (modules->count == 0 || !server->template->has_shared_fork_server)
        return;
    list_add_all(&server->unusable_modules, modules);
    restart_with_preloads(server);
}

bool shared_fork_server_is_starting(const struct shared_fork_server *server)
{
    return server->process.fingerprint == NULL && evtimer_pending(server->sandbox_wait_timer, NULL);
}

struct shared_process shared_fork_server_process(const struct shared_fork_server *server)
{
    if (server->process.fingerprint == NULL)
        return (struct shared_process){0};
    return (struct shared_process){
        .serial = server->start_count,
        .user_namespace_fd = server->process.user_namespace_fd,
        .has_preloads = server->process.modules.count > 0,
    };
}

void shared_fork_server_fork_into(struct shared_fork_server *server, unsigned long serial,
                                  int init_pidfd, int socket_fd)
{
    struct process *process = &server->process;
    if (serial != shared_fork_server_process(server).serial)
        return;
    const struct packet_fds fds = {{init_pidfd, socket_fd}, 2};
    if (!packet_send(event_get_fd(process->readable), span_of("\n"), fds))
        return;
    if (process->pending_forks == 0)
        timer_start(server->deadline_timer, FORK_DEADLINE_MS);
    process->pending_forks++;
}
