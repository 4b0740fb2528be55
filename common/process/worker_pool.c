#include "common/process/worker_pool.h"

#include "support/memory.h"
#include "support/scoped.h"

#include <sys/eventfd.h>

enum {
    WORKERS_PER_QUEUE = 16
};

STAILQ_HEAD(work_list, work);

/* A queue of work, and the threads that serve it. */
struct work_queue {
    struct worker_pool *pool;
    pthread_t threads[WORKERS_PER_QUEUE];
    size_t thread_count;
    pthread_cond_t changed;

    /* Guarded by the pool's lock. */
    struct work_list waiting;
    size_t unfinished; /* waiting or running */
};

struct worker_pool {
    struct event_base *base;
    struct work_queue queues[WORK_QUEUE_COUNT];
    size_t unreported;     /* submitted work whose `done` has not been called */
    struct event *wake_up; /* an eventfd, by which workers tell the loop of finished work */
    int wake_up_fd;

    pthread_mutex_t lock;
    struct work_list finished;
    bool is_stopping;
};

static void run_with_account(struct work *work)
{
    if (!account_is_other(work->account)) {
        work->has_failed = !work->run(work, &work->failure);
        return;
    }
    work->has_failed = true;
    if (account_switch_thread(work->account, &work->failure))
        work->has_failed = !work->run(work, &work->failure);
    account_restore_thread();
}

/* Blocks until there is work. Returns NULL when the pool stops. */
static struct work *take_waiting(struct work_queue *queue)
{
    struct worker_pool *pool = queue->pool;
    HOLD_LOCK(&pool->lock);
    while (STAILQ_EMPTY(&queue->waiting) && !pool->is_stopping)
        pthread_cond_wait(&queue->changed, &pool->lock);

    struct work *work = STAILQ_FIRST(&queue->waiting);
    if (work != NULL)
        STAILQ_REMOVE_HEAD(&queue->waiting, link);
    return work;
}

static void run_and_report(struct work_queue *queue, struct work *work)
{
    run_with_account(work);

    HOLD_LOCK(&queue->pool->lock);
    queue->unfinished--;
    STAILQ_INSERT_TAIL(&queue->pool->finished, work, link);
    eventfd_write(queue->pool->wake_up_fd, 1);
}

static void *worker_main(void *queue)
{
    for (struct work *work; (work = take_waiting(queue)) != NULL;)
        run_and_report(queue, work);
    return NULL;
}

/* Starts a worker with all signals blocked, so that only the loop's thread handles them. */
static void start_worker(struct work_queue *queue)
{
    BLOCK_SIGNALS();
    if (pthread_create(&queue->threads[queue->thread_count], NULL, worker_main, queue) == 0)
        queue->thread_count++;
}

static void on_wake_up(evutil_socket_t fd, short what, void *arg)
{
    struct worker_pool *pool = arg;
    struct work_list finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&pool->lock);
    eventfd_read(fd, &(eventfd_t){0});
    STAILQ_CONCAT(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);

    while (!STAILQ_EMPTY(&finished)) {
        struct work *work = STAILQ_FIRST(&finished);
        STAILQ_REMOVE_HEAD(&finished, link);
        pool->unreported--;
        work->done(work, work->has_failed ? &work->failure : NULL);
    }
}

static void queue_init(struct work_queue *queue, struct worker_pool *pool)
{
    queue->pool = pool;
    pthread_cond_init(&queue->changed, NULL);
    STAILQ_INIT(&queue->waiting);
}

struct worker_pool *worker_pool_new(struct event_base *base)
{
    struct worker_pool *pool = NEW(struct worker_pool);
    pool->base = base;
    pool->wake_up_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool->wake_up =
        memory_check(event_new(base, pool->wake_up_fd, EV_READ | EV_PERSIST, on_wake_up, pool));
    event_add(pool->wake_up, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    STAILQ_INIT(&pool->finished);
    for (size_t i = 0; i < WORK_QUEUE_COUNT; i++)
        queue_init(&pool->queues[i], pool);
    return pool;
}

void worker_pool_submit(struct worker_pool *pool, struct work *work)
{
    struct work_queue *queue = &pool->queues[work->queue];
    pool->unreported++;

    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&queue->waiting, work, link);
    queue->unfinished++;
    bool needs_worker = queue->unfinished > queue->thread_count;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&queue->changed);

    if (needs_worker && queue->thread_count < WORKERS_PER_QUEUE)
        start_worker(queue);
    if (queue->thread_count == 0)
        run_and_report(queue, take_waiting(queue));
}

void worker_pool_drain(struct worker_pool *pool)
{
    while (pool->unreported > 0)
        event_base_loop(pool->base, EVLOOP_ONCE);
}

static void stop_workers(struct work_queue *queue)
{
    pthread_cond_broadcast(&queue->changed);
    for (size_t i = 0; i < queue->thread_count; i++)
        pthread_join(queue->threads[i], NULL);
    pthread_cond_destroy(&queue->changed);
}

void worker_pool_free(struct worker_pool *pool)
{
    worker_pool_drain(pool);
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < WORK_QUEUE_COUNT; i++)
        stop_workers(&pool->queues[i]);

    pthread_mutex_destroy(&pool->lock);
    event_free(pool->wake_up);
    close(pool->wake_up_fd);
    free(pool);
}
