#include "common/process/errand.h"

#include "support/memory.h"
#include "support/scoped.h"

#include <stdbool.h>
#include <sys/eventfd.h>

struct errand {
    void (*work)(void *arg);
    void (*done)(void *arg);
    void *arg;
    int done_fd; /* -1 if there is no thread */
    pthread_t thread;
};

static void *run(void *arg)
{
    const struct errand *errand = arg;
    errand->work(errand->arg);
    eventfd_write(errand->done_fd, 1);
    return NULL;
}

static void on_done(evutil_socket_t fd, short what, void *arg)
{
    AUTO(freep) struct errand *errand = arg;
    if (errand->done_fd >= 0)
        pthread_join(errand->thread, NULL);
    closep(&errand->done_fd);
    errand->done(errand->arg);
}

static bool start_thread(struct errand *errand)
{
    BLOCK_SIGNALS();
    return errand->done_fd >= 0 && pthread_create(&errand->thread, NULL, run, errand) == 0;
}

void errand_run(struct event_base *base, void (*work)(void *arg), void (*done)(void *arg),
                void *arg)
{
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){work, done, arg, .done_fd = eventfd(0, EFD_CLOEXEC)};
    if (start_thread(errand)) {
        event_base_once(base, errand->done_fd, EV_READ, on_done, errand, NULL);
        return;
    }
    closep(&errand->done_fd);
    work(arg);
    event_base_once(base, -1, EV_TIMEOUT, on_done, errand, NULL);
}
