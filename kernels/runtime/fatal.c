#include "kernels/runtime/fatal.h"

#include "support/cleanup.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

enum {
    RESCUE_MS = 100,
    STACK_SIZE = 64 * 1024,
};

static const int fatal_signals[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE,  SIGHUP,  SIGILL,
                                    SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP, SIGXCPU};

/* Signal and exit handlers take no argument, so this is the one place for what they need. */
static struct {
    _Atomic pid_t owner;
    int request_fd;
    int done_fd;
    char stack[STACK_SIZE]; /* for when the fault is a stack overflow */
} guard;

void fatal_rescue(void)
{
    if (guard.owner != getpid())
        return;
    eventfd_write(guard.request_fd, 1);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = guard.done_fd, .events = POLLIN}, 1, RESCUE_MS));
}

static void on_fatal_signal(int number)
{
    fatal_rescue();
    signal(number, SIG_DFL);
    raise(number);
}

void fatal_guard(int request_fd, int done_fd)
{
    if (guard.done_fd == 0) /* a forked copy has the handler already */
        atexit(fatal_rescue);
    guard.request_fd = request_fd;
    guard.done_fd = done_fd;
    guard.owner = getpid();

    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0)
        sigaltstack(&(stack_t){.ss_sp = guard.stack, .ss_size = sizeof guard.stack}, NULL);

    /* A signal that is already ignored or handled is not fatal, or not ours to report. */
    const struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction before;
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

void fatal_unguard(void)
{
    guard.owner = 0;
}
