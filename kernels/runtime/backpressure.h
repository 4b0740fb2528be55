/*
 * Makes code that prints wait while iopub is backed up (see channels_are_backed_up), so that a
 * flood of output piles up neither in the kernel nor in its client.
 *
 * Threads wait here before they publish, and hold no lock of the runtime meanwhile. The service
 * thread therefore still answers the control channel. Once a request has been interrupted, the
 * waits are eased so that the request can end even if nobody reads its output.
 */
#pragma once

#include "kernels/runtime/channels.h"

#include <pthread.h>

/* To initialize it, set `main_thread` and zero the rest. */
struct backpressure {
    pthread_t main_thread;
    atomic_bool is_eased;   /* the current shell request has been interrupted */
    size_t size_when_eased; /* bytes that the main thread has published since then */
};

/* Eases the waits until backpressure_restore. Any thread may call this. */
void backpressure_ease(struct backpressure *backpressure);

/* Undoes backpressure_ease. The main thread calls this before and after each shell request. */
void backpressure_restore(struct backpressure *backpressure);

/* Blocks until the calling thread may publish `size` more bytes. */
void backpressure_wait(struct backpressure *backpressure, struct channels *channels, size_t size);

/*
 * For a thread that cannot block, and has been waiting since `since_us` on the monotonic clock.
 * Returns the microseconds after which to ask again, or 0 if the thread may publish now.
 */
long backpressure_delay_us(const struct backpressure *backpressure, struct channels *channels,
                           int64_t since_us);
