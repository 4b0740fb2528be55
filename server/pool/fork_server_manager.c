#include "server/pool/fork_server_manager.h"

#include "server/pool/fork_server.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <signal.h>
#include <sys/param.h>

/* After each restart, the delay before the next restart doubles and grows by the step. */
enum {
    RESTART_DELAY_STEP_MS = 250,
    MAX_RESTART_DELAY_MS = 60000,
};

enum fork_server_kind {
    FORK_SERVER_BARE,
    FORK_SERVER_PRELOADED,
    FORK_SERVER_INHERITED, /* it has all the modules that can be preloaded, or none */
};

/* A kernel that is waiting for its process. */
struct fork_request {
    struct kernel *kernel; /* a weak pointer: becomes NULL if the owner frees the kernel */
    char *cwd;             /* where to start the kernel cold, if it cannot be forked */
    STAILQ_ENTRY(fork_request) link;
};

struct fork_server_manager {
    const struct supervisor *supervisor;
    struct python_settings settings;
    const char *cwd;
    void (*changed)(void *arg);
    void *arg;
    struct event *changed_event; /* calls `changed` from the event loop */

    struct fork_server *active;   /* is ready and does the forking; may be NULL */
    struct fork_server *starting; /* will replace `active` when it is ready; may be NULL */
    enum fork_server_kind starting_kind;
    struct list modules; /* the modules to preload, without those that have failed */

    STAILQ_HEAD(, fork_request) requests; /* oldest first */
    bool is_fork_in_progress;             /* the first request has been sent to `active` */

    int64_t restarted_at_ms;
    long restart_delay_ms; /* the delay before the next restart, if that is needed soon */
    struct event *restart_timer;
};

/* Starting kernels. */

static void fail_kernel(struct kernel *kernel, const char *cause)
{
    AUTO(freep) char *why = text_format("could not be made: %s", cause);
    kernel_kill(kernel, why);
}

void fork_server_manager_start_kernel_cold(struct fork_server_manager *manager,
                                           struct kernel *kernel, const char *cwd)
{
    AUTO(kernelspec_free) struct kernelspec spec = python_spec_for_cold_start(&manager->settings);
    struct error err;
    if (!kernel_spawn(kernel, &spec, cwd, &err))
        fail_kernel(kernel, err.text);
}

static void fork_request_freep(struct fork_request **request)
{
    if ((*request)->kernel != NULL)
        kernel_set_weak_pointer((*request)->kernel, NULL);
    free((*request)->cwd);
    free(*request);
}

/* Removes the oldest request from the queue. The caller frees the request. */
static struct fork_request *dequeue_request(struct fork_server_manager *manager)
{
    struct fork_request *request = STAILQ_FIRST(&manager->requests);
    STAILQ_REMOVE_HEAD(&manager->requests, link);
    manager->is_fork_in_progress = false;
    return request;
}

/* Sends the next request to the fork server. If there is none, starts every waiting kernel cold. */
static void process_requests(struct fork_server_manager *manager)
{
    while (!manager->is_fork_in_progress && !STAILQ_EMPTY(&manager->requests)) {
        struct kernel *kernel = STAILQ_FIRST(&manager->requests)->kernel;
        if (kernel != NULL && manager->active != NULL) {
            manager->is_fork_in_progress = true;
            fork_server_request_fork(manager->active, kernel_connection_file(kernel));
            return;
        }
        AUTO(fork_request_freep) struct fork_request *request = dequeue_request(manager);
        if (kernel != NULL)
            fork_server_manager_start_kernel_cold(manager, kernel, request->cwd);
    }
}

void fork_server_manager_start_kernel(struct fork_server_manager *manager, struct kernel *kernel,
                                      const char *cwd)
{
    struct fork_request *request = NEW(struct fork_request);
    *request = (struct fork_request){.kernel = kernel, .cwd = text_copy(cwd)};
    kernel_set_weak_pointer(kernel, &request->kernel);
    STAILQ_INSERT_TAIL(&manager->requests, request, link);
    process_requests(manager);
}

static void on_forked(void *arg, pid_t pid, const char *why)
{
    struct fork_server_manager *manager = arg;
    if (!manager->is_fork_in_progress)
        return;
    AUTO(fork_request_freep) struct fork_request *request = dequeue_request(manager);
    struct error err;
    if (request->kernel == NULL) {
        /* The kernel was freed meanwhile. Kill the unwanted process, if it is really our child. */
        if (pid > 0 && processes_status(pid).parent == getpid())
            processes_signal_one(pid, SIGKILL);
    } else if (pid <= 0) {
        fail_kernel(request->kernel, why);
    } else if (!kernel_adopt(request->kernel, pid, KERNEL_START_DEADLINE_MS, &err)) {
        fail_kernel(request->kernel, err.text);
    }
    process_requests(manager);
}

/* Starting and replacing fork servers. The log's word for a fork server is "template". */

static void on_ready(void *arg, struct fork_server *server);
static void on_exited(void *arg, struct fork_server *server, const char *module, const char *why);

static const struct fork_server_observer observer = {
    .ready = on_ready,
    .forked = on_forked,
    .exited = on_exited,
};

static void on_changed_event(evutil_socket_t fd, short what, void *arg)
{
    struct fork_server_manager *manager = arg;
    manager->changed(manager->arg);
}

static void notify_changed(struct fork_server_manager *manager)
{
    event_active(manager->changed_event, EV_TIMEOUT, 0);
}

/* Starts a fork server as manager->starting, unless it is to preload and no modules are left. */
static void start_fork_server(struct fork_server_manager *manager, enum fork_server_kind kind)
{
    manager->starting_kind = kind;
    if (kind == FORK_SERVER_PRELOADED && manager->modules.count == 0)
        return;
    const struct list no_modules = {0};
    const struct list *modules = kind == FORK_SERVER_PRELOADED ? &manager->modules : &no_modules;
    AUTO(kernelspec_free)
    struct kernelspec spec = python_spec_for_fork_server(&manager->settings, modules);
    struct error err;
    if (!fork_server_start(manager->supervisor, &spec, manager->cwd, &observer, manager,
                           &manager->starting, &err)) {
        log_line("no template, so contexts start cold: %s", err.text);
        notify_changed(manager);
    }
}

/*
 * Starts over with a bare fork server. Modules that failed to preload are tried again, because an
 * installation may have fixed them.
 */
static void restart(struct fork_server_manager *manager)
{
    manager->restarted_at_ms = system_monotonic_ms();
    fork_server_freep(&manager->starting);
    list_free(&manager->modules);
    list_add_all(&manager->modules, manager->settings.preload);
    start_fork_server(manager, FORK_SERVER_BARE);
}

static void on_restart_timer(evutil_socket_t fd, short what, void *arg)
{
    restart(arg);
}

/* Restarts at once the first time, and with exponential backoff if fork servers keep dying. */
static void schedule_restart(struct fork_server_manager *manager)
{
    if (evtimer_pending(manager->restart_timer, NULL))
        return;
    if (system_monotonic_ms() - manager->restarted_at_ms > MAX_RESTART_DELAY_MS)
        manager->restart_delay_ms = 0;
    timer_start(manager->restart_timer, manager->restart_delay_ms);
    manager->restart_delay_ms =
        MIN(2 * manager->restart_delay_ms + RESTART_DELAY_STEP_MS, MAX_RESTART_DELAY_MS);
}

/* Kills the active fork server and puts `next`, which may be NULL, in its place. */
static void replace_active(struct fork_server_manager *manager, struct fork_server *next)
{
    fork_server_freep(&manager->active);
    manager->active = next;
    if (manager->is_fork_in_progress) {
        /*
         * The request cannot be repeated: the old fork server may have forked a process, whose pid
         * we never learned, that holds the kernel's sockets. The kernel's owner must start over.
         */
        AUTO(fork_request_freep) struct fork_request *request = dequeue_request(manager);
        if (request->kernel != NULL)
            fail_kernel(request->kernel, "its template ended");
    }
    process_requests(manager);
}

static void on_ready(void *arg, struct fork_server *server)
{
    struct fork_server_manager *manager = arg;
    replace_active(manager, server);
    manager->starting = NULL;
    size_t module_count = fork_server_module_count(server);
    if (module_count > 0)
        log_line("preloaded %zu of %zu modules", module_count, manager->settings.preload->count);
    else
        start_fork_server(manager, FORK_SERVER_PRELOADED);
    notify_changed(manager);
}

static void on_exited(void *arg, struct fork_server *server, const char *module, const char *why)
{
    struct fork_server_manager *manager = arg;
    if (server == manager->active) {
        log_line("the template ended, so contexts start cold until it is rebuilt: %s", why);
        replace_active(manager, NULL);
        fork_server_freep(&manager->starting);
        schedule_restart(manager);
        return;
    }

    fork_server_freep(&manager->starting);
    if (manager->starting_kind == FORK_SERVER_INHERITED) {
        log_line("the inherited fork server failed: %s", why);
        restart(manager);
    } else if (module != NULL) {
        log_line("left %s out of the preload: %s", module, why);
        list_remove(&manager->modules, module);
        start_fork_server(manager, FORK_SERVER_PRELOADED);
    } else if (manager->active == NULL) {
        /* Nothing is logged here, because a cold start will report what is wrong with Python. */
        notify_changed(manager);
    }
}

void fork_server_manager_refresh(struct fork_server_manager *manager)
{
    if (manager->active != NULL && fork_server_is_stale(manager->active)) {
        replace_active(manager, NULL);
        restart(manager);
    } else if (manager->active == NULL && manager->starting == NULL) {
        schedule_restart(manager);
    }
}

bool fork_server_manager_is_ready(const struct fork_server_manager *manager)
{
    return manager->active != NULL;
}

struct fork_server_manager *fork_server_manager_new(const struct supervisor *supervisor,
                                                    struct python_settings settings,
                                                    const char *cwd, void (*changed)(void *arg),
                                                    void *arg)
{
    struct fork_server_manager *manager = NEW(struct fork_server_manager);
    *manager = (struct fork_server_manager){
        .supervisor = supervisor,
        .settings = settings,
        .cwd = cwd,
        .changed = changed,
        .arg = arg,
        .changed_event = timer_new(supervisor->base, on_changed_event, manager),
        .requests = STAILQ_HEAD_INITIALIZER(manager->requests),
        .restart_timer = timer_new(supervisor->base, on_restart_timer, manager),
    };
    if (settings.fork_server_fd == 0) {
        restart(manager);
        return manager;
    }
    list_add_all(&manager->modules, settings.preload);
    manager->starting_kind = FORK_SERVER_INHERITED;
    manager->starting = fork_server_inherit(supervisor, &settings, cwd, &observer, manager);
    return manager;
}

void fork_server_manager_free(struct fork_server_manager *manager)
{
    while (!STAILQ_EMPTY(&manager->requests)) {
        struct fork_request *request = dequeue_request(manager);
        fork_request_freep(&request);
    }
    fork_server_freep(&manager->active);
    fork_server_freep(&manager->starting);
    list_free(&manager->modules);
    event_free(manager->changed_event);
    event_free(manager->restart_timer);
    free(manager);
}
