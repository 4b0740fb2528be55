#include "kernels/runtime/service.h"

#include "kernels/runtime/fatal.h"
#include "kernels/runtime/requests.h"
#include "support/memory.h"
#include "support/processes.h"
#include "support/scoped.h"
#include "support/system.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct service {
    struct runtime *runtime;
    pthread_t thread;
    int finish_fd;   /* an eventfd that asks the thread to flush, close the channels and end */
    int finished_fd; /* an eventfd that the thread writes to when it has done so */
    int launcher_fd; /* a pidfd for the process that launched the kernel, or -1 */
    int64_t waiting_since_us; /* for room on iopub; 0 if the output is not waiting */
};

/* Returns a pidfd for the process in JPY_PARENT_PID, which Jupyter's launchers set, or else -1. */
static int open_launcher_pidfd(void)
{
    long pid = strtol(system_variable("JPY_PARENT_PID", "0"), NULL, 10);
    if (pid <= 0)
        return -1;
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);

    /*
     * Cancel the parent-death signal, which would kill the kernel but not its children. The service
     * thread kills the whole session instead.
     */
    if (fd >= 0)
        prctl(PR_SET_PDEATHSIG, 0);
    return fd;
}

/*
 * Handles the output's events, unless iopub is backed up. The pipes then stay unread, which makes
 * their writers wait. Returns 0, or else the microseconds after which to call this again.
 */
static long handle_output(struct service *service)
{
    struct runtime *runtime = service->runtime;
    if (service->waiting_since_us == 0)
        service->waiting_since_us = system_monotonic_us();
    long delay_us =
        backpressure_delay_us(&runtime->backpressure, runtime->channels, service->waiting_since_us);
    if (delay_us == 0) {
        service->waiting_since_us = 0;
        output_handle_events(runtime->output);
    }
    return delay_us;
}

static void *run_thread(void *arg)
{
    struct service *service = arg;
    struct runtime *runtime = service->runtime;
    enum {
        OUTPUT,
        CONTROL,
        IOPUB,
        HEARTBEAT,
        LAUNCHER,
        FINISH,
        WATCHED_COUNT
    };
    struct pollfd watched[WATCHED_COUNT] = {
        [OUTPUT].fd = output_fd(runtime->output),
        [CONTROL].fd = channels_fd(runtime->channels, CHANNEL_CONTROL),
        [IOPUB].fd = channels_fd(runtime->channels, CHANNEL_IOPUB),
        [HEARTBEAT].fd = channels_fd(runtime->channels, CHANNEL_HEARTBEAT),
        [LAUNCHER].fd = service->launcher_fd,
        [FINISH].fd = service->finish_fd,
    };
    for (size_t i = 0; i < WATCHED_COUNT; i++) {
        watched[i].events = POLLIN;
        /* The output and the channels may have work already, so handle them before polling. */
        watched[i].revents = i < LAUNCHER ? POLLIN : 0;
    }

    for (long delay_us = 0; watched[FINISH].revents == 0;) {
        if (watched[OUTPUT].revents != 0 || delay_us > 0)
            delay_us = handle_output(service);
        if (watched[IOPUB].revents != 0)
            channels_welcome_subscribers(runtime->channels);
        if (watched[CONTROL].revents != 0)
            requests_serve(runtime, CHANNEL_CONTROL);
        if (watched[HEARTBEAT].revents != 0)
            channels_echo_heartbeats(runtime->channels);
        if (watched[LAUNCHER].revents != 0)
            processes_signal_session(getpid(), SIGKILL);

        watched[OUTPUT].events = delay_us > 0 ? 0 : POLLIN;
        const struct timespec delay = {.tv_nsec = delay_us * 1000};
        ppoll(watched, WATCHED_COUNT, delay_us > 0 ? &delay : NULL, NULL);
    }

    output_close(runtime->output);
    fatal_extend_flush();
    channels_deliver_before_exit(runtime->channels);
    channels_close(runtime->channels);
    eventfd_write(service->finished_fd, 1);
    return NULL;
}

static void service_free(struct service *service)
{
    closep(&service->finish_fd);
    closep(&service->finished_fd);
    closep(&service->launcher_fd);
    free(service);
}

/* Starts the thread with all signals blocked, so that SIGINT goes to the main thread. */
static bool start_thread(struct service *service)
{
    BLOCK_SIGNALS();
    errno = pthread_create(&service->thread, NULL, run_thread, service);
    return errno == 0;
}

bool service_start(struct runtime *runtime, struct service **out, struct error *err)
{
    struct service *service = NEW(struct service);
    service->runtime = runtime;
    service->launcher_fd = open_launcher_pidfd();
    service->finish_fd = eventfd(0, EFD_CLOEXEC);
    service->finished_fd = eventfd(0, EFD_CLOEXEC);
    if (service->finish_fd < 0 || service->finished_fd < 0 || !start_thread(service)) {
        error_errno(err, "cannot start the service thread");
        service_free(service);
        return false;
    }
    fatal_enable_flush(service->finish_fd, service->finished_fd);
    *out = service;
    return true;
}

void service_stop(struct service *service)
{
    fatal_disable_flush();
    eventfd_write(service->finish_fd, 1);
    pthread_join(service->thread, NULL);
    service_free(service);
}
