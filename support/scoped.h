/*
 * HOLD_LOCK locks a mutex, and BLOCK_SIGNALS blocks all signals in this thread, until the end of
 * the enclosing scope.
 */
#pragma once

#include "support/cleanup.h"

#include <pthread.h>
#include <signal.h>

#define HOLD_LOCK(mutex) AUTO(scoped_unlock) pthread_mutex_t *held_lock = scoped_lock(mutex)
#define BLOCK_SIGNALS() AUTO(scoped_unblock) sigset_t earlier_mask = scoped_block()

static inline pthread_mutex_t *scoped_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void scoped_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

static inline sigset_t scoped_block(void)
{
    sigset_t all;
    sigset_t earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    return earlier;
}

static inline void scoped_unblock(const sigset_t *earlier)
{
    pthread_sigmask(SIG_SETMASK, earlier, NULL);
}
