#include "server/supervisor/supervisor.h"

#include "common/process/spawn.h"
#include "support/memory.h"

#include <fcntl.h>
#include <sodium.h>
#include <zmq.h>

enum {
    MAX_SOCKETS = 64 * 1024,
    SOCKETS_PER_KERNEL = 8, /* six are in use */
    CLOSING_SOCKETS = 1024, /* ZeroMQ frees a closed socket's slot in the background */
    SPARE_DESCRIPTORS = 48, /* enough for one more kernel, and for the other kernels' clients */
};

/* ZeroMQ allocates and fills a slot for each possible socket. */
static int count_socket_slots(int max_kernels)
{
    if (max_kernels == 0 || max_kernels > MAX_SOCKETS / SOCKETS_PER_KERNEL)
        return MAX_SOCKETS;
    return max_kernels * SOCKETS_PER_KERNEL + CLOSING_SOCKETS;
}

bool supervisor_init(struct supervisor *supervisor, struct event_base *base,
                     struct supervisor_settings settings, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");
    *supervisor = (struct supervisor){.settings = settings, .base = base, .zmq = zmq_ctx_new()};
    if (supervisor->zmq == NULL)
        return error_errno(err, "cannot start ZeroMQ");
    zmq_ctx_set(supervisor->zmq, ZMQ_MAX_SOCKETS, count_socket_slots(settings.max_kernels));
    zmq_ctx_set(supervisor->zmq, ZMQ_BLOCKY, 0);

    supervisor->kernel_descriptor_limit = spawn_raise_descriptor_limit();
    supervisor->reaper = reaper_new(base);
    supervisor->workers = worker_pool_new(base);
    supervisor->cgroup_root = cgroup_root_new(base, supervisor->workers, settings.cgroup_root);
    supervisor->oom_monitor = oom_monitor_new(supervisor->cgroup_root);
    return true;
}

bool supervisor_check_descriptors(struct error *err)
{
    /* Find out by opening the descriptors, and then close them again. */
    int fds[SPARE_DESCRIPTORS];
    size_t count = 0;
    for (; count < SPARE_DESCRIPTORS; count++) {
        fds[count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
        if (fds[count] < 0)
            break;
    }
    bool has_enough = count == SPARE_DESCRIPTORS;
    if (!has_enough)
        error_errno(err, "the server is short of descriptors");
    while (count > 0)
        close(fds[--count]);
    return has_enough;
}

void supervisor_add_variables(const struct supervisor *supervisor, const char *cwd,
                              struct list *variables)
{
    list_add(variables, text_format("JPY_PARENT_PID=%d", getpid()));
    list_add(variables, text_format("PWD=%s", cwd));
    spawn_add_locale(variables);
    if (supervisor->settings.account != NULL)
        list_add_all(variables, &supervisor->settings.account->variables);
    if (supervisor->settings.variables != NULL)
        list_add_all(variables, supervisor->settings.variables);
}

bool supervisor_launch(const struct supervisor *supervisor, struct launch_options options,
                       pid_t *pid, struct tail **stderr_tail, struct error *err)
{
    AUTO(closep) int output_fd = -1;
    AUTO(closep) int error_fd = -1;
    if (!tail_new(supervisor->base, stderr_tail, &error_fd, err))
        return false;
    if (options.stdout_tail != NULL) {
        if (!tail_new(supervisor->base, options.stdout_tail, &output_fd, err))
            return false;
    }

    AUTO(list_free) struct list command = kernelspec_command(options.spec, options.connection_file);

    AUTO(list_free) struct list variables = {0};
    supervisor_add_variables(supervisor, options.cwd, &variables);
    list_add_all(&variables, &options.spec->variables);

    const struct spawn_plan plan = {
        .argv = command.items,
        .cwd = options.cwd,
        .variables = &variables,
        .input_fd = options.input_fd,
        .output_fd = output_fd >= 0 ? output_fd : error_fd,
        .error_fd = error_fd,
        .descriptor_limit = &supervisor->kernel_descriptor_limit,
        .account = supervisor->settings.account,
    };
    return spawn(&plan, pid, err);
}

void supervisor_release(struct supervisor *supervisor)
{
    oom_monitor_free(supervisor->oom_monitor);
    cgroup_root_free(supervisor->cgroup_root);
    worker_pool_free(supervisor->workers);
    reaper_free(supervisor->reaper);
    TEMP_FAILURE_RETRY(zmq_ctx_term(supervisor->zmq));
}
