#include "server/supervisor/supervisor.h"

#include "server/process/spawn.h"
#include "support/memory.h"

#include <sodium.h>
#include <zmq.h>

enum {
    MAX_SOCKETS = 16 * 1024
};

bool supervisor_init(struct supervisor *supervisor, struct event_base *base, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, ERROR_SYSTEM, "cannot start libsodium");
    *supervisor = (struct supervisor){.base = base, .zmq = zmq_ctx_new()};
    if (supervisor->zmq == NULL)
        return error_errno(err, "cannot start ZeroMQ");
    zmq_ctx_set(supervisor->zmq, ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    zmq_ctx_set(supervisor->zmq, ZMQ_BLOCKY, 0);

    struct rlimit *limit = &supervisor->kernel_descriptor_limit;
    getrlimit(RLIMIT_NOFILE, limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit->rlim_max, limit->rlim_max});

    supervisor->reaper = reaper_new(base);
    return true;
}

bool supervisor_launch(const struct supervisor *supervisor, struct launch launch, pid_t *pid,
                       struct tail **tail, struct error *err)
{
    AUTO(closep) int output_fd = -1;
    if (!tail_new(supervisor->base, tail, &output_fd, err))
        return false;

    AUTO(list_free) struct list command = kernelspec_command(launch.spec, launch.connection_file);
    AUTO(list_free) struct list variables = {0};
    list_add(&variables, text_format("JPY_PARENT_PID=%d", getpid()));
    list_add(&variables, text_format("PWD=%s", launch.cwd));
    for (size_t i = 0; i < launch.spec->variables.count; i++)
        list_add(&variables, text_copy(launch.spec->variables.items[i]));

    const struct spawn_plan plan = {
        .argv = command.items,
        .cwd = launch.cwd,
        .variables = &variables,
        .input_fd = launch.input_fd,
        .output_fd = output_fd,
        .descriptor_limit = &supervisor->kernel_descriptor_limit,
    };
    return spawn(&plan, pid, err);
}

void supervisor_release(struct supervisor *supervisor)
{
    reaper_free(supervisor->reaper);
    TEMP_FAILURE_RETRY(zmq_ctx_term(supervisor->zmq));
}
