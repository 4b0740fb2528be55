#include "server/contexts/execution.h"

#include "support/system.h"
#include "support/timer.h"

#include <limits.h>
#include <sys/param.h>

enum {
    /* A detached cell waits this long for a reader that has stopped, such as a sleeping phone. */
    READER_STALL_TIMEOUT_MS = 10000,

    MAX_ENDED_WITHOUT_EVENTS = 100,
};

/* Executions that have ended, in the order of their ending. */
struct ended_queue {
    TAILQ_HEAD(, execution) items;
    int count;
    int max_count;
};

/* Each kind of execution has its own queue, so that many of one kind cannot push out another. */
enum queue_kind {
    QUEUE_WITHOUT_EVENTS,
    QUEUE_RECONNECTING, /* kept only so that their client can reconnect */
    QUEUE_DETACHED,     /* kept until somebody comes for their events */
    QUEUE_COUNT,
};

struct executions {
    const struct context_settings *settings;
    TAILQ_HEAD(execution_list, execution) all; /* oldest first */
    struct ended_queue ended[QUEUE_COUNT];
    struct broadcast_budget budget;
    struct event *expiry_timer;
};

static struct ended_queue *queue_of(const struct execution *execution)
{
    struct ended_queue *queues = execution->table->ended;
    if (execution->broadcast == NULL)
        return &queues[QUEUE_WITHOUT_EVENTS];
    return &queues[execution->needs_reader ? QUEUE_RECONNECTING : QUEUE_DETACHED];
}

/* The execution must have ended. */
static void execution_free(struct execution *execution)
{
    struct ended_queue *queue = queue_of(execution);
    TAILQ_REMOVE(&queue->items, execution, ended_link);
    queue->count--;
    TAILQ_REMOVE(&execution->table->all, execution, link);
    if (execution->broadcast != NULL)
        broadcast_release(execution->broadcast);
    free(execution->idempotency_key);
    free(execution);
}

/* Expiry. */

/* Frees what has expired by `now_ms`. Returns when the next one expires, or INT64_MAX. */
static int64_t expire(struct ended_queue *queue, int64_t now_ms)
{
    for (struct execution *each = TAILQ_FIRST(&queue->items), *next; each != NULL; each = next) {
        if (each->expires_at_ms > now_ms && queue->count <= queue->max_count)
            return each->expires_at_ms;
        next = TAILQ_NEXT(each, ended_link);
        execution_free(each);
    }
    return INT64_MAX;
}

static void on_expiry_timer(evutil_socket_t fd, short what, void *arg)
{
    struct executions *table = arg;
    int64_t now_ms = system_monotonic_ms();
    int64_t next_ms = INT64_MAX;
    for (int kind = 0; kind < QUEUE_COUNT; kind++) {
        int64_t expiry_ms = expire(&table->ended[kind], now_ms);
        next_ms = MIN(next_ms, expiry_ms);
    }
    if (next_ms != INT64_MAX)
        timer_start(table->expiry_timer, next_ms - now_ms);
}

/* Following the cell. */

static void on_cell_started(void *arg)
{
    struct execution *execution = arg;
    execution->started_unix_ms = system_unix_ms();
}

static void on_cell_ended(void *arg, const char *outcome)
{
    struct execution *execution = arg;
    struct executions *table = execution->table;
    int retention_ms = table->settings->quotas.execution_retention_ms;
    int64_t now_ms = system_monotonic_ms();
    execution->cell = NULL;
    execution->outcome = outcome;
    execution->ended_unix_ms = system_unix_ms();
    execution->expires_at_ms = retention_ms > 0 ? now_ms + retention_ms : INT64_MAX;

    struct ended_queue *queue = queue_of(execution);
    TAILQ_INSERT_TAIL(&queue->items, execution, ended_link);
    queue->count++;
    if (execution->is_deleted)
        execution_free(execution);
    else
        expire(queue, now_ms);
    if (retention_ms > 0 && !evtimer_pending(table->expiry_timer, NULL))
        timer_start(table->expiry_timer, retention_ms);
}

static void on_abandoned(void *arg)
{
    const struct execution *execution = arg;
    cell_abandon(execution->cell);
}

static struct broadcast *new_broadcast(struct execution *execution, const struct context *context,
                                       const struct execution_options *options)
{
    struct broadcast_options broadcast = {
        .stall_timeout_ms = BROADCAST_NO_TIMEOUT, .on_abandoned = on_abandoned, .arg = execution};
    if (options->is_detached) {
        bool can_wait = !context_language(context)->options.is_third_party;
        broadcast.stall_timeout_ms = can_wait ? READER_STALL_TIMEOUT_MS : 0;
        broadcast.abandon_after_ms =
            options->detach_timeout_ms > 0 ? options->detach_timeout_ms : BROADCAST_NO_TIMEOUT;
    }
    return broadcast_new(context_event_base(context), &execution->table->budget, broadcast);
}

struct execution *executions_add(struct executions *table, const struct context *context,
                                 const struct execution_options *options)
{
    struct execution *execution = NEW(struct execution);
    *execution = (struct execution){
        .table = table, .is_detached = options->is_detached, .created_unix_ms = system_unix_ms()};
    execution->needs_reader = !options->is_detached || options->detach_timeout_ms > 0;
    random_uuid(execution->id);
    memcpy(execution->context_id, context_id(context), UUID_SIZE);
    memcpy(execution->fingerprint, options->fingerprint, EXECUTION_FINGERPRINT_SIZE);
    text_replace(&execution->idempotency_key, options->idempotency_key);
    if (options->is_detached || options->idempotency_key != NULL)
        execution->broadcast = new_broadcast(execution, context, options);
    TAILQ_INSERT_TAIL(&table->all, execution, link);
    return execution;
}

void execution_submit(struct execution *execution, struct context *context,
                      struct cell_request request, struct event_sink *sink)
{
    static const struct cell_observer observer = {.started = on_cell_started,
                                                  .ended = on_cell_ended};
    request.observer = &observer;
    request.arg = execution;
    if (execution->broadcast != NULL) {
        broadcast_add_reader(execution->broadcast, sink, 0);
        sink = broadcast_sink(execution->broadcast);
    }
    execution->cell = cell_submit(context, request, sink);
}

/* Finding. */

bool executions_find(const struct executions *table, const char *id, struct execution **execution,
                     struct error *err)
{
    AUTO(freep) char *normalized_id = text_normalize(id);
    TAILQ_FOREACH_REVERSE(*execution, &table->all, execution_list, link)
    if (!(*execution)->is_deleted && strcmp((*execution)->id, normalized_id) == 0)
        return true;
    return error_set(err, ERROR_NOT_FOUND,
                     "Execution %.1000s not found; it may have expired or been deleted", id);
}

bool executions_find_original(const struct executions *table,
                              const struct execution_options *options, struct execution **execution,
                              struct error *err)
{
    *execution = NULL;
    if (options->idempotency_key == NULL)
        return true;
    struct execution *each;
    TAILQ_FOREACH(each, &table->all, link)
        if (!each->is_deleted && each->idempotency_key != NULL &&
            strcmp(each->idempotency_key, options->idempotency_key) == 0)
            break;
    if (each != NULL &&
        memcmp(each->fingerprint, options->fingerprint, sizeof each->fingerprint) != 0)
        return error_set(err, ERROR_MALFORMED,
                         "This Idempotency-Key was used for another request, the execution %s",
                         each->id);
    *execution = each;
    return true;
}

const struct execution *executions_next(const struct executions *table,
                                        const struct execution *after)
{
    const struct execution *next =
        after != NULL ? TAILQ_NEXT(after, link) : TAILQ_FIRST(&table->all);
    while (next != NULL && next->is_deleted)
        next = TAILQ_NEXT(next, link);
    return next;
}

/* Control. */

void execution_interrupt(struct execution *execution)
{
    if (execution->cell != NULL)
        cell_interrupt(execution->cell);
}

void execution_delete(struct execution *execution)
{
    execution->is_deleted = true;
    if (execution->cell != NULL)
        cell_interrupt(execution->cell);
    else
        execution_free(execution);
}

/* The table itself. */

struct executions *executions_new(const struct context_settings *settings)
{
    const struct context_quotas *quotas = &settings->quotas;
    struct executions *table = NEW(struct executions);
    *table = (struct executions){
        .settings = settings,
        .budget.max_size = quotas->max_kept_mb > 0 ? (size_t)quotas->max_kept_mb << 20 : SIZE_MAX,
        .expiry_timer = timer_new(settings->supervisor->base, on_expiry_timer, table),
    };
    TAILQ_INIT(&table->all);
    int max_kept = quotas->max_kept_executions > 0 ? quotas->max_kept_executions : INT_MAX;
    for (int kind = 0; kind < QUEUE_COUNT; kind++) {
        TAILQ_INIT(&table->ended[kind].items);
        table->ended[kind].max_count =
            kind == QUEUE_WITHOUT_EVENTS ? MAX_ENDED_WITHOUT_EVENTS : max_kept;
    }
    return table;
}

void executions_free(struct executions *table)
{
    for (int kind = 0; kind < QUEUE_COUNT; kind++)
        expire(&table->ended[kind], INT64_MAX);
    broadcast_end_all(&table->budget);
    event_free(table->expiry_timer);
    free(table);
}
