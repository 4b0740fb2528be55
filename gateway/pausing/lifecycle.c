#include "gateway/pausing/operation.h"

#include "support/log.h"
#include "support/system.h"
#include "support/timer.h"

enum {
    MAX_CHECKPOINTS = 8, /* at one time; more would only wait for the same disk */
    AUTO_PAUSE_RETRY_S = 60,
};

/* The store. */

bool lifecycle_open_store(struct lifecycle *lifecycle, struct store **store, struct error *err)
{
    bool is_open = paused_list_open(&lifecycle->paused, err);
    *store = lifecycle->paused.store;
    return is_open;
}

bool lifecycle_existing_store(struct lifecycle *lifecycle, struct store **store, struct error *err)
{
    *store = lifecycle->paused.store;
    if (*store != NULL || lifecycle->settings.is_private ||
        !store_exists(lifecycle->settings.planner->state_dir))
        return true;
    return lifecycle_open_store(lifecycle, store, err);
}

/* Finding. */

/*
 * Brings the paused list up to date. A store that cannot be opened just now may have the sandbox
 * that a client asks for. A store of another account or release has none for this gateway.
 */
static bool refresh(struct lifecycle *lifecycle, struct error *err)
{
    struct store *store;
    if (!lifecycle_existing_store(lifecycle, &store, err))
        return err->kind == ERROR_FORBIDDEN || err->kind == ERROR_INVALID;
    paused_list_refresh(&lifecycle->paused);
    return true;
}

bool lifecycle_find(struct lifecycle *lifecycle, const char *id,
                    const struct sandbox_record **record, struct error *err)
{
    const struct sandbox *sandbox = sandbox_pool_find(lifecycle->settings.pool, id);
    if (sandbox != NULL) {
        *record = &sandbox->record;
        return true;
    }
    if (!refresh(lifecycle, err))
        return false;
    const struct paused_sandbox *entry = paused_list_find(&lifecycle->paused, id);
    if (entry == NULL || entry->record.status != SANDBOX_PAUSED)
        return error_set(err, ERROR_NOT_FOUND, "the sandbox %.200s was not found", id);
    *record = &entry->record;
    return true;
}

/* The running sandboxes come first. */
const struct sandbox_record *lifecycle_next(struct lifecycle *lifecycle,
                                            const struct sandbox_record *after)
{
    struct error ignored;
    if (after == NULL)
        refresh(lifecycle, &ignored);
    const struct paused_sandbox *entry = TAILQ_FIRST(&lifecycle->paused.entries);
    if (after != NULL && after->status == SANDBOX_PAUSED) {
        entry = TAILQ_NEXT(CONTAINER_OF(after, struct paused_sandbox, record), link);
    } else {
        const struct sandbox *sandbox = sandbox_pool_next(
            lifecycle->settings.pool, after != NULL ? sandbox_of_record(after) : NULL);
        if (sandbox != NULL)
            return &sandbox->record;
    }
    while (entry != NULL && entry->record.status != SANDBOX_PAUSED)
        entry = TAILQ_NEXT(entry, link);
    return entry != NULL ? &entry->record : NULL;
}

/* Ending operations. */

static bool takes_checkpoint(const struct operation *operation)
{
    enum operation_type type = operation->request.type;
    return type == OPERATION_PAUSE || type == OPERATION_AUTO_PAUSE || type == OPERATION_COPY;
}

static void end_operation(struct operation *operation, struct operation_result result,
                          const struct error *err)
{
    struct lifecycle *lifecycle = operation->lifecycle;
    TAILQ_REMOVE(&lifecycle->operations, operation, link);
    if (err != NULL) /* the record on the disk may still name these files */
        layer_release(&operation->earlier_files);
    if (operation->has_started && takes_checkpoint(operation))
        lifecycle->checkpoint_count--;
    saved_state_free(lifecycle->paused.store, &operation->saved);
    layer_release_and_collect(lifecycle->paused.store, &operation->earlier_files);
    operation->done(operation->arg, result, err);
    free(operation->failure);
    free(operation->sandbox_id);
    free(operation);
    if (!TAILQ_EMPTY(&lifecycle->operations))
        timer_start(lifecycle->start_event, 0);
}

void operation_succeed(struct operation *operation, struct operation_result result)
{
    end_operation(operation, result, NULL);
}

void operation_fail(struct operation *operation, const struct error *err)
{
    end_operation(operation, (struct operation_result){0}, err);
}

void operation_end_when_synced(void *operation, const struct error *err)
{
    end_operation(operation, (struct operation_result){0}, err);
}

/* Killing, and setting the retention. */

static void on_part_of_kill_done(void *arg)
{
    struct operation *operation = arg;
    if (--operation->pending_count == 0)
        end_operation(operation, (struct operation_result){0}, operation->failure);
}

static void on_removal_synced(void *arg, const struct error *err)
{
    struct operation *operation = arg;
    if (err != NULL) {
        operation->failure = NEW(struct error);
        *operation->failure = *err;
    }
    on_part_of_kill_done(operation);
}

static bool start_kill(struct operation *operation, const struct sandbox_record *record,
                       struct error *err)
{
    struct paused_list *paused = &operation->lifecycle->paused;
    bool is_paused = record->status == SANDBOX_PAUSED;
    struct paused_sandbox *entry =
        record->pause_mode != PAUSE_NONE ? paused_list_find(paused, record->id) : NULL;
    struct sandbox *sandbox = entry != NULL ? entry->sandbox : sandbox_of_record(record);
    operation->pending_count = (entry != NULL ? 1 : 0) + (sandbox != NULL ? 1 : 0);
    if (entry != NULL && !paused_list_remove(paused, entry, on_removal_synced, operation, err))
        return false;
    if (is_paused)
        paused_list_log_end(operation->sandbox_id, "killed");
    if (sandbox != NULL)
        sandbox_pool_kill(sandbox, on_part_of_kill_done, operation);
    return true;
}

static bool start_setting_retention(struct operation *operation,
                                    const struct sandbox_record *record, struct error *err)
{
    struct paused_list *paused = &operation->lifecycle->paused;
    if (record->status != SANDBOX_PAUSED)
        sandbox_of_record(record)->record.spec.pause.retention_s = operation->request.retention_s;
    struct paused_sandbox *entry = paused_list_find(paused, record->id);
    if (entry == NULL) {
        operation_succeed(operation, (struct operation_result){0});
        return true;
    }
    entry->record.spec.pause.retention_s = operation->request.retention_s;
    entry->record.retention_start_unix_ms = system_unix_ms();
    if (!paused_list_update(paused, entry, err))
        return false;
    store_sync_on_worker(paused->store, operation->lifecycle->settings.planner->host->workers,
                         STORE_RECORDS, operation_end_when_synced, operation);
    return true;
}

/* Starting operations. */

static bool try_to_start(struct operation *operation, struct error *err)
{
    static operation_starter *const starters[OPERATION_TYPE_COUNT] = {
        [OPERATION_PAUSE] = operation_start_pause,
        [OPERATION_AUTO_PAUSE] = operation_start_auto_pause,
        [OPERATION_COPY] = operation_start_copy,
        [OPERATION_RESUME] = operation_start_resume,
        [OPERATION_AUTO_RESUME] = operation_start_resume,
        [OPERATION_KILL] = start_kill,
        [OPERATION_SET_RETENTION] = start_setting_retention,
    };
    struct lifecycle *lifecycle = operation->lifecycle;
    if (lifecycle->is_closed)
        return error_set(err, ERROR_UNAVAILABLE, "the gateway is shutting down");
    const struct sandbox_record *record;
    return lifecycle_find(lifecycle, operation->sandbox_id, &record, err) &&
           starters[operation->request.type](operation, record, err);
}

static void start_operation(struct operation *operation)
{
    operation->has_started = true;
    if (takes_checkpoint(operation))
        operation->lifecycle->checkpoint_count++;
    struct error err;
    if (!try_to_start(operation, &err))
        operation_fail(operation, &err);
}

static bool may_start(const struct operation *operation)
{
    const struct lifecycle *lifecycle = operation->lifecycle;
    if (operation->has_started ||
        (takes_checkpoint(operation) && lifecycle->checkpoint_count >= MAX_CHECKPOINTS))
        return false;
    const struct operation *first = TAILQ_FIRST(&lifecycle->operations);
    while (strcmp(first->sandbox_id, operation->sandbox_id) != 0)
        first = TAILQ_NEXT(first, link);
    return first == operation;
}

/* Starts one at a time, because an operation that ends at once may change the queue. */
static void on_start_event(evutil_socket_t fd, short what, void *arg)
{
    struct lifecycle *lifecycle = arg;
    struct operation *operation;
    TAILQ_FOREACH(operation, &lifecycle->operations, link) {
        if (may_start(operation)) {
            timer_start(lifecycle->start_event, 0);
            start_operation(operation);
            return;
        }
    }
}

void lifecycle_submit(struct lifecycle *lifecycle, const char *sandbox_id,
                      struct operation_request request, operation_done *done, void *arg)
{
    struct operation *operation = NEW(struct operation);
    *operation = (struct operation){
        .lifecycle = lifecycle,
        .sandbox_id = text_copy(sandbox_id),
        .request = request,
        .done = done,
        .arg = arg,
    };
    TAILQ_INSERT_TAIL(&lifecycle->operations, operation, link);
    if (lifecycle->is_stopping &&
        (request.type == OPERATION_PAUSE || request.type == OPERATION_COPY)) {
        struct error err;
        error_set(&err, ERROR_UNAVAILABLE, "the gateway is shutting down");
        operation_fail(operation, &err);
    } else if (lifecycle->is_closed || may_start(operation)) {
        start_operation(operation);
    }
}

/* Pausing without a call. */

struct auto_pause {
    struct lifecycle *lifecycle;
    char sandbox_id[SANDBOX_ID_SIZE];
};

/* A sandbox that cannot be paused keeps running, because ending it would lose its files. */
static void on_auto_pause_done(void *arg, struct operation_result result, const struct error *err)
{
    AUTO(freep) struct auto_pause *pause = arg;
    struct lifecycle *lifecycle = pause->lifecycle;
    if (err == NULL || lifecycle->is_closed)
        return;
    struct sandbox *sandbox = sandbox_pool_find(lifecycle->settings.pool, pause->sandbox_id);
    if (sandbox == NULL)
        return;
    log_line("warning: cannot pause the sandbox %s, so it %s: %s", pause->sandbox_id,
             lifecycle->is_stopping ? "ends" : "keeps running for now", err->text);
    if (sandbox->record.end_unix_ms <= system_unix_ms())
        sandbox_set_timeout(sandbox, AUTO_PAUSE_RETRY_S);
}

static void auto_pause(void *lifecycle, struct sandbox *sandbox)
{
    struct auto_pause *pause = NEW(struct auto_pause);
    pause->lifecycle = lifecycle;
    memcpy(pause->sandbox_id, sandbox->record.id, sizeof pause->sandbox_id);
    const struct operation_request request = {
        .type = OPERATION_AUTO_PAUSE,
        .is_files_only = sandbox->record.spec.pause.at_expiry_is_files_only,
    };
    lifecycle_submit(lifecycle, sandbox->record.id, request, on_auto_pause_done, pause);
}

/*
 * A resumed sandbox that is killed or expires ends for good. It goes back to its last pause if it
 * has died, or if it should have been paused when the gateway stopped.
 */
static void on_sandbox_ended(void *arg, struct sandbox *sandbox)
{
    struct lifecycle *lifecycle = arg;
    struct paused_list *paused = &lifecycle->paused;
    struct paused_sandbox *entry = sandbox->record.pause_mode != PAUSE_NONE
                                       ? paused_list_find(paused, sandbox->record.id)
                                       : NULL;
    if (entry == NULL || entry->sandbox != sandbox)
        return;
    if (entry->record.status == SANDBOX_PAUSED) {
        paused_list_drop_processes(paused, entry,
                                   lifecycle->is_stopping ? "the gateway stopped" : "they died");
        return;
    }
    if (sandbox->was_lost) {
        AUTO(freep)
        char *cause = text_format(
            "the sandbox ended (%s) after it was resumed, so this is the state of its last pause",
            sandbox->end_cause);
        entry->record.status = SANDBOX_PAUSED;
        entry->record.retention_start_unix_ms = system_unix_ms();
        paused_list_drop_processes(paused, entry, cause);
        return;
    }
    entry->sandbox = NULL;
    struct error err;
    if ((!lifecycle->is_stopping || !sandbox->record.spec.pause.at_expiry) &&
        !paused_list_remove(paused, entry, NULL, NULL, &err))
        log_line("%s", err.text);
}

/* The lifecycle itself. */

struct lifecycle *lifecycle_new(struct lifecycle_settings settings)
{
    static const struct sandbox_pool_observer observer = {.expired = auto_pause,
                                                          .ended = on_sandbox_ended};
    struct lifecycle *lifecycle = NEW(struct lifecycle);
    lifecycle->settings = settings;
    lifecycle->start_event = timer_new(settings.planner->host->base, on_start_event, lifecycle);
    TAILQ_INIT(&lifecycle->operations);
    paused_list_init(&lifecycle->paused, &lifecycle->settings);
    sandbox_pool_observe(settings.pool, &observer, lifecycle);

    struct store *store;
    struct error err;
    if (!lifecycle_existing_store(lifecycle, &store, &err))
        log_line("warning: cannot load paused sandboxes and volumes: %s", err.text);
    return lifecycle;
}

void lifecycle_stop(struct lifecycle *lifecycle)
{
    lifecycle->is_stopping = true;
    const struct store *store = lifecycle->paused.store;
    if (lifecycle->settings.is_private || (store != NULL && store->owner[0] != '\0'))
        return;
    struct sandbox_pool *pool = lifecycle->settings.pool;
    for (struct sandbox *sandbox = NULL; (sandbox = sandbox_pool_next(pool, sandbox)) != NULL;)
        if (sandbox->record.spec.pause.at_expiry)
            auto_pause(lifecycle, sandbox);
}

bool lifecycle_is_busy(const struct lifecycle *lifecycle)
{
    return !TAILQ_EMPTY(&lifecycle->operations);
}

void lifecycle_close(struct lifecycle *lifecycle)
{
    lifecycle->is_closed = true;
    struct operation *next;
    for (struct operation *operation = TAILQ_FIRST(&lifecycle->operations); operation != NULL;
         operation = next) {
        next = TAILQ_NEXT(operation, link);
        if (!operation->has_started)
            start_operation(operation);
    }
}

void lifecycle_free(struct lifecycle *lifecycle)
{
    paused_list_free(&lifecycle->paused);
    event_free(lifecycle->start_event);
    free(lifecycle);
}
