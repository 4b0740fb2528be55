/*
 * The inside of a sandbox pool: its records, and the code that gives slots and spares to waiting
 * requests and starts more sandboxes. Private to sandbox_pool.c, pool_templates.c and scheduler.c.
 */
#pragma once

#include "gateway/sandboxes/preload_report.h"
#include "gateway/sandboxes/sandbox_pool.h"

/* A call of sandbox_pool_acquire that has not been answered yet. */
struct waiter {
    struct sandbox_pool *pool;
    struct sandbox_spec spec;
    struct sandbox_kind kind; /* of the sandbox that it needs */
    sandbox_pool_acquired *acquired;
    void *arg;
    bool has_slot;
    unsigned long start_count_at_request; /* the pool's, when the present attempt began */
    bool is_second_attempt;
    struct event *slot_deadline;
    TAILQ_ENTRY(waiter) link;
};

/* A sandbox, with the pool's own records about it. */
struct entry {
    struct sandbox sandbox;
    struct sandbox_pool *pool;
    struct waiter *waiter; /* whom the sandbox is being configured for; otherwise NULL */
    bool has_slot;         /* taken over from the waiter, and kept until the sandbox has ended */
    bool is_discarded;     /* killed because nobody needs it, so its end is no failure */
    unsigned long start_number; /* the pool's start_count, including this sandbox */
    void (*gone)(void *arg);    /* set by sandbox_pool_kill */
    void *gone_arg;
    struct buffer log_line; /* the unfinished line of the server's log */
    TAILQ_ENTRY(entry) link;
};

/* What the pool keeps for each template. */
struct template_state {
    const struct sandbox_template *template;
    struct sandbox_template built; /* what `template` points to, unless that is a configured one */
    struct shared_fork_server *fork_server;
    struct preload_report preload_report;
    int extra_spares;     /* beyond the template's pool_size, while there is demand for them */
    int unused_spares;    /* how many no request has needed since the shrink timer last fired */
    bool is_draining;     /* a built template without spares; freed after its last sandbox ends */
    int64_t last_used_ms; /* when sandbox_pool_find_template last returned it */
    TAILQ_ENTRY(template_state) link;
};

struct sandbox_pool {
    struct sandbox_pool_settings settings;
    const struct sandbox_pool_observer *observer;
    void *observer_arg;
    TAILQ_HEAD(, entry) entries;
    TAILQ_HEAD(, waiter) waiters; /* those without a sandbox yet, the oldest first */
    TAILQ_HEAD(, template_state) template_states;
    int slots_taken;
    int max_starting; /* starting more sandboxes at once would only slow each of them down */
    unsigned long start_count; /* how many sandboxes the pool has tried to start */
    unsigned long last_request_number;
    int64_t last_serial;
    struct event *refill_timer; /* while this is pending, sandboxes are started only for waiters */
    struct event *shrink_timer;
    struct event *eviction_timer; /* runs while there are built templates */
    bool is_closed;
};

static inline struct entry *entry_of(const struct sandbox *sandbox)
{
    return CONTAINER_OF(sandbox, struct entry, sandbox);
}

/* Adds a state for each configured template. */
void pool_templates_init(struct sandbox_pool *pool);
void pool_templates_free(struct sandbox_pool *pool);

struct template_state *pool_templates_state_of(const struct sandbox_pool *pool,
                                               const struct sandbox_template *template);

/*
 * Adapts the pool's size to a new request for that kind: if no spare is ready for the request, the
 * template keeps one more from now on.
 */
void scheduler_note_demand(struct sandbox_pool *pool, const struct sandbox_kind *kind);

/* Does whatever the present waiters and spares call for. Call it after each change to them. */
void scheduler_run(struct sandbox_pool *pool);

/* Takes a waiter out of the queue, releases its slot, and answers it with an error. */
void scheduler_fail_waiter(struct waiter *waiter, const struct error *err);

/* Takes a waiter out of the queue, releases its slot, and frees it without an answer. */
void scheduler_drop_waiter(struct waiter *waiter);

/* Kills a sandbox that is being configured, and frees its waiter without an answer. */
void scheduler_abandon_sandbox(struct entry *entry);

/* Frees a sandbox that has ended, and tells whoever was waiting for it. */
void scheduler_remove_sandbox(struct sandbox *sandbox, const struct error *why);
