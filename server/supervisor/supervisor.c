#include "server/supervisor/supervisor.h"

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

void supervisor_release(struct supervisor *supervisor)
{
    reaper_free(supervisor->reaper);
    TEMP_FAILURE_RETRY(zmq_ctx_term(supervisor->zmq));
}
