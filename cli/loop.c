#include "cli/loop.h"

#include "support/timer.h"

#include <signal.h>
#include <sys/syscall.h>

enum {
    STOP_DEADLINE_MS = 2000
};

void loop_stop(struct loop *loop, int status)
{
    if (loop->is_stopping)
        return;
    loop->is_stopping = true;
    loop->status = status;
    event_base_loopbreak(loop->base);
}

static void on_stop_request(evutil_socket_t fd, short what, void *loop)
{
    loop_stop(loop, EXIT_SUCCESS);
}

void loop_init(struct loop *loop)
{
    static const int numbers[COUNT_OF(loop->signals)] = {SIGINT, SIGTERM, SIGHUP};
    *loop = (struct loop){.base = memory_check(event_base_new())};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file that cannot grow fails its own request */
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        loop->signals[i] =
            memory_check(evsignal_new(loop->base, numbers[i], on_stop_request, loop));
        /* If we were started with SIGHUP ignored, as by nohup, it stays ignored. */
        if (numbers[i] != SIGHUP || signal(SIGHUP, SIG_IGN) != SIG_IGN)
            evsignal_add(loop->signals[i], NULL);
    }
}

/* PR_SET_PDEATHSIG would not do: it fires when the parent's thread ends, and not its process. */
bool loop_stop_with(struct loop *loop, int parent_pid, struct error *err)
{
    if (parent_pid == 0)
        return true;
    int fd = (int)syscall(SYS_pidfd_open, parent_pid, 0);
    if (fd < 0)
        return error_errno(err, "--parent-pid: cannot watch the process %d", parent_pid);
    loop->parent_ended = memory_check(event_new(loop->base, fd, EV_READ, on_stop_request, loop));
    event_add(loop->parent_ended, NULL);
    return true;
}

void loop_free(struct loop *loop)
{
    if (loop->parent_ended != NULL) {
        int fd = event_get_fd(loop->parent_ended);
        event_free(loop->parent_ended);
        close(fd);
    }
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++)
        event_free(loop->signals[i]);
    event_base_free(loop->base);
}

void loop_run(struct loop *loop)
{
    if (!loop->is_stopping)
        event_base_dispatch(loop->base);
}

static void do_nothing(evutil_socket_t fd, short what, void *arg)
{
}

void loop_wind_down(struct loop *loop, bool (*is_busy)(const void *arg), const void *arg)
{
    struct event *deadline = timer_new(loop->base, do_nothing, NULL);
    timer_start(deadline, STOP_DEADLINE_MS);
    while (evtimer_pending(deadline, NULL) && is_busy(arg))
        event_base_loop(loop->base, EVLOOP_ONCE);
    event_base_loop(loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK); /* sends the short replies */
    event_free(deadline);
}
