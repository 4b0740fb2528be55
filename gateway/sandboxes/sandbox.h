/* One sandbox, from its start in the pool to its end. It is handed out once at most. */
#pragma once

#include "gateway/isolation/bubblewrap.h"
#include "gateway/sandboxes/upstream.h"
#include "protocol/random.h"

enum {
    SANDBOX_ID_SIZE = 20 + 1,
    SANDBOX_SAMPLES_KEPT = 60,
};

enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_SPARE,
    SANDBOX_BRIEFING, /* it is getting what its order asks for */
    SANDBOX_LIVE,
    SANDBOX_ENDING, /* to clients it is gone already */
};

/* What a client asks of a new one. */
struct order {
    const struct blueprint *blueprint;
    char *template_name;
    json_t *metadata;
    json_t *variables;
    long timeout_s;
    bool is_offline;
    bool is_trial; /* the gateway's own, which waits for as long as it takes, and is not logged */
};

void order_free(struct order *order);

struct sample {
    int64_t unix_ms;
    double cpu_percent;
    struct jail_usage usage;
};

struct sandbox;

/* Called from the loop. */
struct sandbox_observer {
    /* It has become spare, or live. */
    void (*advanced)(struct sandbox *sandbox);

    /* Its processes are gone. Free it from here. */
    void (*ended)(struct sandbox *sandbox, const struct error *why);
};

/* Others read the first two groups. */
struct sandbox {
    enum sandbox_state state;
    const struct blueprint *blueprint;
    char id[SANDBOX_ID_SIZE];
    char access_token[RANDOM_KEY_SIZE];
    char traffic_token[RANDOM_KEY_SIZE];
    struct line *line;

    /* From its hand-out. */
    struct order order;
    int64_t start_unix_ms;
    int64_t end_unix_ms;
    struct sample samples[SANDBOX_SAMPLES_KEPT]; /* the oldest first */
    size_t sample_count;

    /* The fleet's. */
    struct fleet *fleet;
    struct claim *claim;
    struct evhttp_request *killer;
    bool has_slot;
    unsigned long serial; /* in the order of hand-out; 0 before */
    TAILQ_ENTRY(sandbox) link;

    /* Its own. */
    const struct sandbox_observer *observer;
    struct jail *jail;
    struct exchange *exchange;
    struct event *timer; /* the deadline of its start or its briefing, and then its expiry */
    const char *cause;   /* of its end, unless that came from inside */
};

/* Borrows premises, blueprint and observer. */
MUST_USE bool sandbox_start(struct premises *premises, const struct blueprint *blueprint,
                            const struct sandbox_observer *observer, struct sandbox **out,
                            struct error *err);

/*
 * For a spare one. Takes the order. It may be live on return;
 * `advanced` follows only if it is not.
 */
void sandbox_brief(struct sandbox *sandbox, struct order order);

/* From now. */
void sandbox_set_timeout(struct sandbox *sandbox, long seconds);

void sandbox_take_sample(struct sandbox *sandbox);

/*
 * Breaks its connections at once; `ended` follows.
 * `cause` is a word for the log, and is borrowed.
 */
void sandbox_kill(struct sandbox *sandbox, const char *cause);

void sandbox_free(struct sandbox *sandbox);
