#include "kernels/runtime/fatal.h"

#include "support/cleanup.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>

enum {
    FLUSH_TIMEOUT_MS = 100,
    EXTENDED_TIMEOUT_MS = 1000,
    SIGNAL_STACK_SIZE = 64 * 1024,
};

static const int fatal_signals[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE,  SIGHUP,  SIGILL,
                                    SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP, SIGXCPU};

/* This state is global because signal handlers and atexit handlers take no argument of ours. */
static struct {
    _Atomic pid_t owner_pid; /* the process that enabled flushing; 0 while it is disabled */
    atomic_bool is_extended; /* see fatal_extend_flush */
    int request_fd;
    int done_fd;
    char stack[SIGNAL_STACK_SIZE]; /* lets the signal handler run after a stack overflow */
} handler_state;

void fatal_flush_output(void)
{
    if (handler_state.owner_pid != getpid())
        return;
    eventfd_write(handler_state.request_fd, 1);
    struct pollfd done = {.fd = handler_state.done_fd, .events = POLLIN};
    TEMP_FAILURE_RETRY(poll(&done, 1, FLUSH_TIMEOUT_MS));
    if (handler_state.is_extended)
        TEMP_FAILURE_RETRY(poll(&done, 1, EXTENDED_TIMEOUT_MS));
}

void fatal_extend_flush(void)
{
    handler_state.is_extended = true;
}

static void on_fatal_signal(int signal_number)
{
    fatal_flush_output();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void fatal_enable_flush(int request_fd, int done_fd)
{
    /* Register only on the first call. A forked kernel calls again, but inherits the handler. */
    if (handler_state.done_fd == 0)
        atexit(fatal_flush_output);
    handler_state.request_fd = request_fd;
    handler_state.done_fd = done_fd;
    handler_state.owner_pid = getpid();

    const stack_t our_stack = {.ss_sp = handler_state.stack, .ss_size = sizeof handler_state.stack};
    stack_t current_stack;
    if (sigaltstack(NULL, &current_stack) == 0 && (current_stack.ss_flags & SS_DISABLE) != 0)
        sigaltstack(&our_stack, NULL);

    /* Skip signals that are ignored, which are not fatal, or that have another handler. */
    const struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction before;
        if (sigaction(fatal_signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &action, NULL);
    }
}

void fatal_disable_flush(void)
{
    handler_state.owner_pid = 0;
}
