#include "cli/loop.h"

#include "support/timer.h"

#include <signal.h>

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

static void on_signal(evutil_socket_t number, short what, void *loop)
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
        loop->signals[i] = memory_check(evsignal_new(loop->base, numbers[i], on_signal, loop));
        /* If we were started with SIGHUP ignored, as by nohup, it stays ignored. */
        if (numbers[i] != SIGHUP || signal(SIGHUP, SIG_IGN) != SIG_IGN)
            evsignal_add(loop->signals[i], NULL);
    }
}

void loop_free(struct loop *loop)
{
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
