/*
 * A gateway's paused sandboxes, in memory and in the store. It deletes those past their retention,
 * and drops their processes when it must. Private to gateway/pausing.
 */
#pragma once

#include "gateway/pausing/lifecycle.h"
#include "gateway/storage/sync.h"

/*
 * An entry stays while its sandbox runs again, with the status SANDBOX_RUNNING. The next pause
 * shares files with it, and the sandbox falls back to it if the gateway is killed.
 */
struct paused_sandbox {
    struct sandbox_record record;
    char *layer_id;
    struct sandbox *sandbox; /* frozen or resumed; NULL if it has no processes */
    int64_t paused_at_ms;    /* on the monotonic clock */
    TAILQ_ENTRY(paused_sandbox) link;
};

struct paused_list {
    const struct lifecycle_settings *settings;
    struct store *store;                  /* NULL until it is open */
    TAILQ_HEAD(, paused_sandbox) entries; /* the most recently paused come last */
    size_t count;
    char *data_version; /* changes when another process writes to the records */
    struct event *sweep_timer;
};

/* Borrows `settings`. */
void paused_list_init(struct paused_list *list, const struct lifecycle_settings *settings);

/* Deletes what this gateway had only temporarily, and frees the list. */
void paused_list_free(struct paused_list *list);

/* Opens the store, and loads the entries. Does nothing once it has succeeded. */
MUST_USE bool paused_list_open(struct paused_list *list, struct error *err);

/* Forgets the sandboxes that `cellrun sandboxes remove` has deleted, and kills them. */
void paused_list_refresh(struct paused_list *list);

/* Returns NULL if there is no entry. */
struct paused_sandbox *paused_list_find(const struct paused_list *list, const char *id);

/* Commits a pause, and makes or replaces the entry. Takes over *record, even after a failure. */
MUST_USE bool paused_list_put(struct paused_list *list, struct sandbox_record *record,
                              const struct saved_state *state, struct paused_sandbox **entry,
                              struct error *err);

/* Commits the entry's record as it is now. */
MUST_USE bool paused_list_update(struct paused_list *list, const struct paused_sandbox *entry,
                                 struct error *err);

/* Reads the description (origins.h) of the entry's saved state. The caller releases it. */
MUST_USE bool paused_list_read_description(struct paused_list *list,
                                           const struct paused_sandbox *entry, json_t **description,
                                           struct error *err);

/* Kills a paused sandbox's processes, if it has any, and records `cause` in words. */
void paused_list_drop_processes(struct paused_list *list, struct paused_sandbox *entry,
                                const char *cause);

/*
 * Deletes and frees an entry, and leaves its processes alone. Then `synced` follows, unless it is
 * NULL. On failure, the entry stays.
 */
MUST_USE bool paused_list_remove(struct paused_list *list, struct paused_sandbox *entry,
                                 store_synced *synced, void *arg, struct error *err);

/* Logs the event sandbox_ended for a sandbox that was paused. */
void paused_list_log_end(const char *id, const char *cause);
