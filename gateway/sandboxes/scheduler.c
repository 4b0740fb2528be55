#include "gateway/sandboxes/scheduler.h"

#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

#include <sys/param.h>

enum {
    REFILL_DELAY_AFTER_FAILURE_MS = 5000,
    MAX_EXTRA_SPARES = 30,
};

/* Answering waiters. */

static void free_waiter(struct waiter *waiter)
{
    event_free(waiter->slot_deadline);
    sandbox_spec_free(&waiter->spec);
    free(waiter);
}

/* Calls the callback of a waiter that has left the queue, and frees the waiter. */
static void answer_waiter(struct waiter *waiter, struct sandbox *sandbox, const struct error *err)
{
    waiter->acquired(waiter->arg, sandbox, err);
    free_waiter(waiter);
}

/* Takes a waiter out of the queue, and releases its slot. */
static void dequeue_waiter(struct waiter *waiter)
{
    TAILQ_REMOVE(&waiter->pool->waiters, waiter, link);
    if (waiter->has_slot)
        waiter->pool->slots_taken--;
}

void scheduler_fail_waiter(struct waiter *waiter, const struct error *err)
{
    dequeue_waiter(waiter);
    answer_waiter(waiter, NULL, err);
}

void scheduler_drop_waiter(struct waiter *waiter)
{
    dequeue_waiter(waiter);
    free_waiter(waiter);
}

void scheduler_abandon_sandbox(struct entry *entry)
{
    free_waiter(entry->waiter);
    entry->waiter = NULL;
    sandbox_kill(&entry->sandbox, "abandoned");
}

/* Events of sandboxes. */

/* Gives a sandbox that has just gone live to its waiter. */
static void hand_out(struct entry *entry)
{
    struct sandbox_pool *pool = entry->pool;
    struct waiter *waiter = entry->waiter;
    entry->waiter = NULL;
    pool->last_serial = MAX(pool->last_serial + 1, system_unix_ns() / 1000);
    entry->sandbox.record.serial = pool->last_serial;
    TAILQ_REMOVE(&pool->entries, entry, link);
    TAILQ_INSERT_TAIL(&pool->entries, entry, link);
    answer_waiter(waiter, &entry->sandbox, NULL);
}

static void on_sandbox_ready(struct sandbox *sandbox)
{
    struct entry *entry = entry_of(sandbox);
    if (sandbox->state == SANDBOX_LIVE)
        hand_out(entry);
    else
        scheduler_run(entry->pool);
}

static void on_sandbox_logged(struct sandbox *sandbox, struct span bytes)
{
    if (sandbox->kind.request_number != 0) /* a client's files may have written this */
        return;
    struct entry *entry = entry_of(sandbox);
    struct template_state *state = pool_templates_state_of(entry->pool, sandbox->kind.template);
    struct preload_report *report = &state->preload_report;
    bool was_complete = preload_report_is_complete(report);
    preload_report_read(report, &entry->log_line, bytes);
    shared_fork_server_leave_out(state->fork_server, &report->failed);
    list_free(&report->failed);
    if (was_complete || !preload_report_is_complete(report))
        return;

    /* A spare may be surplus now. The timer runs the scheduler, outside this sandbox's callback. */
    timer_start(entry->pool->refill_timer, 0);
}

static void on_sandbox_expired(struct sandbox *sandbox)
{
    const struct sandbox_pool *pool = entry_of(sandbox)->pool;
    pool->observer->expired(pool->observer_arg, sandbox);
}

/*
 * Decides whether a waiter gets another sandbox in place of one that has failed. It does if that
 * sandbox is older than the request, and once more if a process died. Otherwise the waiter must get
 * the error, so that a lasting fault keeps nobody waiting for ever.
 */
static bool grant_another_attempt(struct waiter *waiter, const struct entry *failed)
{
    if (failed->start_number <= waiter->start_count_at_request)
        return true;
    if (!failed->sandbox.was_lost || waiter->is_second_attempt)
        return false;
    waiter->is_second_attempt = true;
    waiter->start_count_at_request = waiter->pool->start_count;
    return true;
}

/*
 * Handles a sandbox that could not be started, or that died before a client got it. The error goes
 * either to the oldest waiter for its kind or to the log.
 */
static void report_failed_start(const struct entry *entry, const struct error *why)
{
    struct sandbox_pool *pool = entry->pool;
    const struct sandbox_kind *kind = &entry->sandbox.kind;
    struct waiter *waiter;
    TAILQ_FOREACH(waiter, &pool->waiters, link)
        if (waiter->has_slot && sandbox_kind_equals(&waiter->kind, kind))
            break;
    if (waiter != NULL && !grant_another_attempt(waiter, entry))
        scheduler_fail_waiter(waiter, why);
    else if (!pool->is_closed)
        log_line("a spare sandbox of %s failed: %s", kind->template->names.items[0], why->text);

    /* A client's broken template or files must not hold up the spares of the others. */
    if (kind->request_number != 0)
        return;
    if (kind->template->build_id != NULL)
        pool_templates_state_of(pool, kind->template)->is_draining = true;
    else
        timer_start(pool->refill_timer, REFILL_DELAY_AFTER_FAILURE_MS);
}

/*
 * Undoes assign_spare: the entry's waiter takes the slot back, and goes to the head of the queue.
 */
static void requeue_waiter(struct entry *entry)
{
    TAILQ_INSERT_HEAD(&entry->pool->waiters, entry->waiter, link);
    entry->waiter = NULL;
    entry->has_slot = false;
}

void scheduler_remove_sandbox(struct sandbox *sandbox, const struct error *why)
{
    struct entry *entry = entry_of(sandbox);
    struct sandbox_pool *pool = entry->pool;
    TAILQ_REMOVE(&pool->entries, entry, link);
    if (entry->waiter != NULL && sandbox->was_lost)
        requeue_waiter(entry);
    if (entry->has_slot)
        pool->slots_taken--;
    if (entry->waiter != NULL)
        answer_waiter(entry->waiter, NULL, why);
    else if (sandbox->record.serial != 0)
        pool->observer->ended(pool->observer_arg, sandbox);
    else if (!entry->has_slot && !entry->is_discarded)
        report_failed_start(entry, why);

    sandbox_destroy(sandbox);
    if (entry->gone != NULL)
        entry->gone(entry->gone_arg);
    buffer_free(&entry->log_line);
    free(entry);
    scheduler_run(pool);
}

/* Scheduling: giving spares to waiters, and starting more sandboxes. */

static bool is_pooled_kind(const struct sandbox_kind *kind)
{
    const struct sandbox_kind of_spares = sandbox_kind_of_template(kind->template);
    return sandbox_kind_equals(kind, &of_spares);
}

/*
 * Returns how many spares of that kind to keep. A template without a pool has one spare until the
 * gateway has learned from it whether the preloads work.
 */
static int count_wanted_spares(const struct sandbox_pool *pool, const struct sandbox_kind *kind)
{
    const struct template_state *state = pool_templates_state_of(pool, kind->template);
    if (!is_pooled_kind(kind) || state->is_draining)
        return 0;
    if (kind->template->pool_size == 0 && !preload_report_is_complete(&state->preload_report))
        return 1;
    return kind->template->pool_size + state->extra_spares;
}

/* Returns the oldest sandbox of that kind that is ready for a client, or NULL. */
static struct entry *find_spare(const struct sandbox_pool *pool, const struct sandbox_kind *kind)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        if (entry->sandbox.state == SANDBOX_SPARE &&
            sandbox_kind_equals(&entry->sandbox.kind, kind))
            return entry;
    return NULL;
}

static int count_spares(const struct sandbox_pool *pool, const struct sandbox_kind *kind)
{
    int count = 0;
    const struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        if (entry->sandbox.state == SANDBOX_SPARE &&
            sandbox_kind_equals(&entry->sandbox.kind, kind))
            count++;
    return count;
}

void scheduler_note_demand(struct sandbox_pool *pool, const struct sandbox_kind *kind)
{
    if (!is_pooled_kind(kind) || kind->template->pool_size == 0)
        return;
    struct template_state *state = pool_templates_state_of(pool, kind->template);
    int spare_count = count_spares(pool, kind);
    state->unused_spares = MIN(state->unused_spares, MAX(spare_count - 1, 0));
    if (spare_count == 0 && state->extra_spares < MAX_EXTRA_SPARES)
        state->extra_spares++;
}

/* Counts the waiters for that kind that have a slot, up to but without `end`, which may be NULL. */
static int count_waiters(const struct sandbox_pool *pool, const struct sandbox_kind *kind,
                         const struct waiter *end)
{
    int count = 0;
    for (const struct waiter *at = TAILQ_FIRST(&pool->waiters); at != end;
         at = TAILQ_NEXT(at, link))
        if (at->has_slot && sandbox_kind_equals(&at->kind, kind))
            count++;
    return count;
}

static bool is_unassigned(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_SPARE;
}

/* Counts the unassigned sandboxes of that kind, up to but without `end`, which may be NULL. */
static int count_unassigned(const struct sandbox_pool *pool, const struct sandbox_kind *kind,
                            const struct entry *end)
{
    int count = 0;
    for (const struct entry *at = TAILQ_FIRST(&pool->entries); at != end; at = TAILQ_NEXT(at, link))
        if (is_unassigned(&at->sandbox) && sandbox_kind_equals(&at->sandbox.kind, kind))
            count++;
    return count;
}

/* Those with saved files are counted apart, because a large copy must not hold up plain creates. */
static int count_starting(const struct sandbox_pool *pool, bool has_saved_files)
{
    int count = 0;
    const struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link) {
        const struct sandbox *sandbox = &entry->sandbox;
        if (sandbox->state == SANDBOX_STARTING && !sandbox_has_ready_command(sandbox) &&
            (sandbox->record.spec.origin.layer_id != NULL) == has_saved_files)
            count++;
    }
    return count;
}

/*
 * Starts sandboxes of that kind until `wanted` of them are unassigned, as far as max_starting
 * allows. `spec` is that of a request that needs its own start, or else NULL. Returns false if a
 * start failed, which may have removed a waiter.
 */
static bool start_sandboxes(struct sandbox_pool *pool, struct sandbox_kind kind,
                            const struct sandbox_spec *spec, int wanted)
{
    static const struct sandbox_observer observer = {
        .became_ready = on_sandbox_ready,
        .logged = on_sandbox_logged,
        .expired = on_sandbox_expired,
        .ended = scheduler_remove_sandbox,
    };
    struct shared_fork_server *fork_server =
        pool_templates_state_of(pool, kind.template)->fork_server;
    const struct sandbox_start_spec start = {
        .settings = &pool->settings.sandbox,
        .kind = &kind,
        .spec = spec,
        .fork_server = fork_server,
        .observer = &observer,
    };
    bool has_saved_files = spec != NULL && spec->origin.layer_id != NULL;
    while (count_starting(pool, has_saved_files) < pool->max_starting &&
           count_unassigned(pool, &kind, NULL) < wanted) {
        shared_fork_server_refresh(fork_server);
        if (shared_fork_server_is_starting(fork_server))
            return true;
        struct entry *entry = NEW(struct entry);
        entry->pool = pool;
        entry->start_number = ++pool->start_count;
        struct error err;
        if (!sandbox_start(&entry->sandbox, start, &err)) {
            report_failed_start(entry, &err);
            free(entry);
            return false;
        }
        TAILQ_INSERT_TAIL(&pool->entries, entry, link);
    }
    return true;
}

static struct entry *find_frozen(const struct sandbox_pool *pool, const char *id)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link)
        if (entry->sandbox.state == SANDBOX_FROZEN && strcmp(entry->sandbox.record.id, id) == 0)
            return entry;
    return NULL;
}

/*
 * Takes the waiter out of the queue, if a spare or the frozen sandbox that it resumes can serve it.
 */
static void assign_spare(struct sandbox_pool *pool, struct waiter *waiter)
{
    const char *resumed_id = waiter->spec.origin.id;
    struct entry *entry = resumed_id[0] != '\0' ? find_frozen(pool, resumed_id) : NULL;
    if (entry == NULL)
        entry = find_spare(pool, &waiter->kind);
    if (entry == NULL)
        return;
    TAILQ_REMOVE(&pool->waiters, waiter, link);
    entry->waiter = waiter;
    entry->has_slot = true;
    if (entry->sandbox.state == SANDBOX_FROZEN)
        sandbox_thaw(&entry->sandbox, &waiter->spec);
    else
        sandbox_configure(&entry->sandbox, &waiter->spec);
    if (entry->sandbox.state == SANDBOX_LIVE)
        hand_out(entry);
}

/* Gives each waiter a slot and then a spare, the oldest waiter first, until the slots run out. */
static void serve_waiters(struct sandbox_pool *pool)
{
    struct waiter *next;
    for (struct waiter *waiter = TAILQ_FIRST(&pool->waiters); waiter != NULL; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (!waiter->has_slot) {
            if (pool->slots_taken >= pool->settings.max_sandboxes)
                return;
            pool->slots_taken++;
            waiter->has_slot = true;
            event_del(waiter->slot_deadline);
        }
        assign_spare(pool, waiter);
    }
}

/*
 * Sees to it that a sandbox is starting for each waiter that has a slot, the oldest waiter first.
 * Returns false if a start failed, which has removed one waiter and released its slot.
 */
static bool start_sandboxes_for_waiters(struct sandbox_pool *pool)
{
    const struct waiter *waiter;
    TAILQ_FOREACH(waiter, &pool->waiters, link) {
        const struct sandbox_spec *spec = waiter->kind.request_number != 0 ? &waiter->spec : NULL;
        if (waiter->has_slot && !start_sandboxes(pool, waiter->kind, spec,
                                                 count_waiters(pool, &waiter->kind, waiter) + 1))
            return false;
    }
    return true;
}

/* Starts the spares that each template lacks, unless the refill timer is holding off. */
static void refill_spares(struct sandbox_pool *pool)
{
    const struct template_state *state;
    TAILQ_FOREACH(state, &pool->template_states, link) {
        if (evtimer_pending(pool->refill_timer, NULL))
            return;
        const struct sandbox_kind kind = sandbox_kind_of_template(state->template);
        start_sandboxes(pool, kind, NULL, count_wanted_spares(pool, &kind));
    }
}

/*
 * Kills the newest unassigned sandboxes of each kind, if neither a waiter nor the pool needs them.
 */
static void discard_surplus(struct sandbox_pool *pool)
{
    struct entry *entry;
    TAILQ_FOREACH(entry, &pool->entries, link) {
        if (!is_unassigned(&entry->sandbox))
            continue;
        const struct sandbox_kind *kind = &entry->sandbox.kind;
        int wanted = count_wanted_spares(pool, kind) + count_waiters(pool, kind, NULL);
        if (count_unassigned(pool, kind, entry) < wanted)
            continue;
        entry->is_discarded = true;
        sandbox_kill(&entry->sandbox, "surplus");
    }
}

static void fail_all_waiters(struct sandbox_pool *pool)
{
    struct error why;
    error_set(&why, ERROR_UNAVAILABLE, "the gateway is shutting down");
    struct waiter *next;
    for (struct waiter *waiter = TAILQ_FIRST(&pool->waiters); waiter != NULL; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        scheduler_fail_waiter(waiter, &why);
    }
}

void scheduler_run(struct sandbox_pool *pool)
{
    if (pool->is_closed) {
        fail_all_waiters(pool);
        return;
    }
    serve_waiters(pool);
    discard_surplus(pool);
    while (!start_sandboxes_for_waiters(pool))
        serve_waiters(pool); /* the failure has released a slot */
    refill_spares(pool);
}
