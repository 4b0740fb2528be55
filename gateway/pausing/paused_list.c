#include "gateway/pausing/paused_list.h"

#include "gateway/isolation/capacity.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    SWEEP_INTERVAL_MS = 500,        /* while some entry has processes */
    IDLE_SWEEP_INTERVAL_MS = 60000, /* otherwise */
};

static struct host *host_of(const struct paused_list *list)
{
    return list->settings->planner->host;
}

static void free_entry(struct paused_list *list, struct paused_sandbox *entry)
{
    TAILQ_REMOVE(&list->entries, entry, link);
    list->count--;
    sandbox_record_free(&entry->record);
    free(entry->layer_id);
    free(entry);
}

/* Takes over *record. */
static struct paused_sandbox *add_entry(struct paused_list *list, struct sandbox_record *record,
                                        const char *layer_id)
{
    struct paused_sandbox *entry = NEW(struct paused_sandbox);
    *entry = (struct paused_sandbox){
        .record = *record, .layer_id = text_copy(layer_id), .paused_at_ms = system_monotonic_ms()};
    *record = (struct sandbox_record){0};
    TAILQ_INSERT_TAIL(&list->entries, entry, link);
    list->count++;
    return entry;
}

struct paused_sandbox *paused_list_find(const struct paused_list *list, const char *id)
{
    struct paused_sandbox *entry;
    TAILQ_FOREACH(entry, &list->entries, link)
        if (strcmp(entry->record.id, id) == 0)
            return entry;
    return NULL;
}

void paused_list_log_end(const char *id, const char *cause)
{
    const struct log_field fields[] = {
        {.name = "sandbox", .text = id},
        {.name = "cause", .text = cause},
        {0},
    };
    log_event("sandbox_ended", fields);
}

/* Changes. */

bool paused_list_put(struct paused_list *list, struct sandbox_record *record,
                     const struct saved_state *state, struct paused_sandbox **entry,
                     struct error *err)
{
    AUTO(freep) char *text = sandbox_record_format(record);
    AUTO(freep) char *description = memory_check(json_dumps(state->description, JSON_COMPACT));
    if (!database_run(
            list->store->database, "INSERT OR REPLACE INTO paused VALUES (?1, ?2, ?3, 0, ?4, ?5)",
            SQL_VALUES(record->id, list->store->owner, layer_id(&state->files), text, description),
            NULL, err)) {
        sandbox_record_free(record);
        return false;
    }
    struct paused_sandbox *earlier = paused_list_find(list, record->id);
    if (earlier != NULL)
        free_entry(list, earlier);
    *entry = add_entry(list, record, layer_id(&state->files));
    timer_start(list->sweep_timer, 0);
    return true;
}

bool paused_list_update(struct paused_list *list, const struct paused_sandbox *entry,
                        struct error *err)
{
    AUTO(freep) char *text = sandbox_record_format(&entry->record);
    const char *is_resumed = entry->record.status != SANDBOX_PAUSED ? "1" : "0";
    if (!evtimer_pending(list->sweep_timer, NULL) || entry->sandbox != NULL)
        timer_start(list->sweep_timer, SWEEP_INTERVAL_MS);
    return database_run(list->store->database,
                        "UPDATE paused SET record = ?2, is_resumed = ?3 WHERE id = ?1",
                        SQL_VALUES(entry->record.id, text, is_resumed), NULL, err);
}

bool paused_list_read_description(struct paused_list *list, const struct paused_sandbox *entry,
                                  json_t **description, struct error *err)
{
    AUTO(list_free) struct list found = {0};
    if (!database_run(list->store->database, "SELECT description FROM paused WHERE id = ?1",
                      SQL_VALUES(entry->record.id), &found, err))
        return false;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %s was not found", entry->record.id);
    return document_parse(span_of(found.items[0]), description, err);
}

static void note_drop(struct sandbox_record *record, const char *cause)
{
    text_replace(&record->drop_cause, cause);
    sandbox_record_log(record, "warn", "The paused processes were dropped, because %s", cause);
}

void paused_list_drop_processes(struct paused_list *list, struct paused_sandbox *entry,
                                const char *cause)
{
    if (entry->sandbox == NULL)
        return;
    sandbox_kill(entry->sandbox, "dropped");
    entry->sandbox = NULL;
    if (entry->record.pause_mode != PAUSE_FILES_ONLY) {
        note_drop(&entry->record, cause);
        const struct log_field fields[] = {
            {.name = "sandbox", .text = entry->record.id},
            {.name = "cause", .text = cause},
            {0},
        };
        log_event("sandbox_processes_dropped", fields);
    }
    struct error err;
    if (!paused_list_update(list, entry, &err))
        log_line("%s", err.text);
}

/* The layer stays until the record's deletion is on the disk. */
struct removal {
    struct store *store;
    struct layer files;
    store_synced *synced;
    void *arg;
};

static void on_removal_synced(void *arg, const struct error *err)
{
    AUTO(freep) struct removal *removal = arg;
    layer_release_and_collect(removal->store, &removal->files);
    if (removal->synced != NULL)
        removal->synced(removal->arg, err);
}

bool paused_list_remove(struct paused_list *list, struct paused_sandbox *entry,
                        store_synced *synced, void *arg, struct error *err)
{
    struct layer files = {0};
    if (!layer_acquire(list->store, entry->layer_id, &files, err) && err->kind != ERROR_NOT_FOUND)
        return false;
    if (!database_run(list->store->database, "DELETE FROM paused WHERE id = ?1",
                      SQL_VALUES(entry->record.id), NULL, err)) {
        layer_release(&files);
        return false;
    }
    free_entry(list, entry);
    struct removal *removal = NEW(struct removal);
    *removal = (struct removal){.store = list->store, .files = files, .synced = synced, .arg = arg};
    store_sync_on_worker(list->store, host_of(list)->workers, STORE_RECORDS, on_removal_synced,
                         removal);
    return true;
}

/* Sweeping. */

static void end_entry(struct paused_list *list, struct paused_sandbox *entry, const char *cause)
{
    struct sandbox *sandbox = entry->sandbox;
    bool is_paused = entry->record.status == SANDBOX_PAUSED;
    AUTO(freep) char *id = text_copy(entry->record.id);
    struct error err;
    if (!paused_list_remove(list, entry, NULL, NULL, &err)) {
        log_line("%s", err.text);
        return;
    }
    if (is_paused)
        paused_list_log_end(id, cause);
    if (sandbox != NULL)
        sandbox_kill(sandbox, cause);
}

/* Returns true if there is such a value, and sets *value, which the caller frees. */
static bool select_value(const struct paused_list *list, const char *sql, const char *argument,
                         char **value)
{
    AUTO(list_free) struct list found = {0};
    struct error ignored;
    if (!database_run(list->store->database, sql, SQL_VALUES(argument), &found, &ignored) ||
        found.count == 0)
        return false;
    text_replace(value, found.items[0]);
    return true;
}

void paused_list_refresh(struct paused_list *list)
{
    AUTO(freep) char *value = NULL;
    if (list->count == 0 || !select_value(list, "PRAGMA data_version", "", &value) ||
        strcmp(value, list->data_version) == 0)
        return;
    text_replace(&list->data_version, value);
    if (!select_value(list, "SELECT count(*) FROM paused WHERE owner = ?1", list->store->owner,
                      &value) ||
        strtoul(value, NULL, 10) == list->count)
        return;
    struct paused_sandbox *next;
    for (struct paused_sandbox *entry = TAILQ_FIRST(&list->entries); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (select_value(list, "SELECT count(*) FROM paused WHERE id = ?1", entry->record.id,
                         &value) &&
            strcmp(value, "0") == 0)
            end_entry(list, entry, "killed");
    }
}

static bool is_frozen(const struct paused_sandbox *entry)
{
    return entry->record.status == SANDBOX_PAUSED && entry->sandbox != NULL;
}

/*
 * Drops the processes of one sandbox in each sweep, so that the next sweep sees what that has
 * freed.
 */
static void relieve_memory(struct paused_list *list)
{
    struct paused_sandbox *oldest = NULL;
    int count = 0;
    struct paused_sandbox *entry;
    TAILQ_FOREACH(entry, &list->entries, link)
        if (is_frozen(entry) && count++ == 0)
            oldest = entry;
    const struct cgroup_root *cgroups = host_of(list)->cgroup_root;
    if (oldest != NULL && capacity_is_memory_short(cgroups))
        paused_list_drop_processes(list, oldest, "memory was short");
    else if (oldest != NULL && count > capacity_of_host(cgroups))
        paused_list_drop_processes(list, oldest, "too many sandboxes were frozen");
}

static void on_sweep_timer(evutil_socket_t fd, short what, void *arg)
{
    struct paused_list *list = arg;
    paused_list_refresh(list);
    relieve_memory(list);
    int timeout_ms = list->settings->frozen_timeout_ms;
    int64_t now_unix_ms = system_unix_ms();
    bool has_processes = false;
    struct paused_sandbox *next;
    for (struct paused_sandbox *entry = TAILQ_FIRST(&list->entries); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (is_frozen(entry) && timeout_ms > 0 &&
            system_monotonic_ms() - entry->paused_at_ms >= timeout_ms)
            paused_list_drop_processes(list, entry, "--frozen-timeout had passed");
        has_processes |= entry->sandbox != NULL;
        int64_t deletion_unix_ms = sandbox_record_deletion_unix_ms(&entry->record);
        if (deletion_unix_ms != 0 && deletion_unix_ms <= now_unix_ms)
            end_entry(list, entry, "retention");
    }
    if (list->count > 0)
        timer_start(list->sweep_timer, has_processes ? SWEEP_INTERVAL_MS : IDLE_SWEEP_INTERVAL_MS);
}

/* Opening and closing. */

static bool load_entries(struct paused_list *list, struct error *err)
{
    AUTO(list_free) struct list rows = {0};
    if (!database_run(list->store->database,
                      "SELECT id, layer, is_resumed, record FROM paused WHERE owner = ?1",
                      SQL_VALUES(list->store->owner), &rows, err))
        return false;
    for (size_t i = 0; i < rows.count; i += 4) {
        AUTO(sandbox_record_free) struct sandbox_record record = {0};
        struct error why;
        if (!sandbox_record_parse(rows.items[i + 3], &record, &why)) {
            log_line("warning: cannot load the paused sandbox %s: %s", rows.items[i], why.text);
            continue;
        }
        bool was_running = strcmp(rows.items[i + 2], "1") == 0;
        if (was_running)
            note_drop(
                &record,
                "the gateway ended while the sandbox ran, so this is the state of its last pause");
        else if (record.pause_mode == PAUSE_FULL && record.drop_cause == NULL)
            note_drop(&record, "the gateway ended abruptly");
        const struct paused_sandbox *entry = add_entry(list, &record, rows.items[i + 1]);
        if (was_running && !paused_list_update(list, entry, &why))
            log_line("%s", why.text);
    }
    return true;
}

static void collect_orphans(struct store *store)
{
    struct error err;
    if (!layers_collect(store, &(size_t){0}, &err) || !volumes_collect(store, &err))
        log_line("%s", err.text);
}

bool paused_list_open(struct paused_list *list, struct error *err)
{
    struct planner *planner = list->settings->planner;
    if (list->store != NULL)
        return true;
    if (!planner_open_store(planner, err))
        return false;
    list->store = planner->store;
    if (list->settings->is_private) {
        store_make_temporary(list->store);
    } else if (!store_hold(list->store)) {
        store_make_temporary(list->store);
        log_line(
            "warning: another gateway holds %s, so this one's paused sandboxes and volumes end "
            "with it",
            list->store->state_dir);
    }
    collect_orphans(list->store);
    timer_start(list->sweep_timer, 0);
    if (load_entries(list, err))
        return true;
    list->store = NULL;
    return false;
}

void paused_list_init(struct paused_list *list, const struct lifecycle_settings *settings)
{
    *list = (struct paused_list){.settings = settings, .data_version = text_copy("")};
    TAILQ_INIT(&list->entries);
    list->sweep_timer = timer_new(host_of(list)->base, on_sweep_timer, list);
}

static void delete_temporary_things(struct store *store)
{
    struct error err;
    if (!database_run(store->database,
                      "DELETE FROM paused WHERE owner = ?1; DELETE FROM volumes WHERE owner = ?1",
                      SQL_VALUES(store->owner), NULL, &err))
        log_line("%s", err.text);
    collect_orphans(store);
}

void paused_list_free(struct paused_list *list)
{
    while (!TAILQ_EMPTY(&list->entries))
        free_entry(list, TAILQ_FIRST(&list->entries));
    if (list->store != NULL && list->store->owner[0] != '\0')
        delete_temporary_things(list->store);
    free(list->data_version);
    event_free(list->sweep_timer);
}
