/* The operations that save a sandbox's state: pauses, and copies for snapshots and forks. */
#include "gateway/pausing/operation.h"

#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

enum {
    MAX_REPORTED_CONTEXTS = 50
};

static struct store *store_of(const struct operation *operation)
{
    return operation->lifecycle->paused.store;
}

static void sync_store(struct operation *operation, enum store_part part, store_synced *synced)
{
    struct worker_pool *workers = operation->lifecycle->settings.planner->host->workers;
    store_sync_on_worker(store_of(operation), workers, part, synced, operation);
}

/*
 * Logs the contexts and variables that were not saved. Returns a new array of the unsaved contexts,
 * or NULL if there is none.
 */
static json_t *report_losses(struct sandbox_record *record, const struct saved_state *state)
{
    if (state->was_unresponsive)
        sandbox_record_log(record, "warn", "No context was saved, since the server did not answer");
    json_auto_t *unsaved = json_array();
    const json_t *contexts = json_object_get(state->description, "contexts");
    for (size_t i = 0; i < json_array_size(contexts) && i < MAX_REPORTED_CONTEXTS; i++) {
        const json_t *context = json_array_get(contexts, i);
        const char *id = document_text(json_object_get(context, "id"));
        const char *reason = document_text(json_object_get(context, "unsaved"));
        const json_t *skipped = json_object_get(context, "skipped");
        if (id != NULL && reason != NULL) {
            sandbox_record_log(record, "warn", "The context %s was not saved. %s", id, reason);
            json_array_append_new(unsaved, json_pack("{ss ss}", "contextID", id, "reason", reason));
        } else if (id != NULL && json_array_size(skipped) > 0) {
            AUTO(freep) char *names = memory_check(json_dumps(skipped, 0));
            sandbox_record_log(record, "warn", "The context %s was saved without %s", id, names);
        }
    }
    return json_array_size(unsaved) > 0 ? json_incref(unsaved) : NULL;
}

/*
 * Copies the previous save's list of contexts into `description`. It is used when the server has
 * not answered, since the sandbox then still has the files of that save.
 */
static void keep_earlier_contexts(const struct operation *operation, const struct sandbox *sandbox,
                                  json_t *description)
{
    struct paused_list *paused = &operation->lifecycle->paused;
    const struct paused_sandbox *entry = paused_list_find(paused, sandbox->record.id);
    json_auto_t *earlier = NULL;
    struct error ignored;
    if (entry == NULL || !paused_list_read_description(paused, entry, &earlier, &ignored))
        earlier = json_deep_copy(sandbox->record.spec.origin.description);
    json_t *contexts = json_object_get(earlier, "contexts");
    for (size_t i = 0; i < json_array_size(contexts); i++)
        json_object_set_new(json_array_get(contexts, i), "unsaved",
                            json_string("The sandbox's server did not answer"));
    if (contexts != NULL)
        json_object_set(description, "contexts", contexts);
}

static bool start_checkpoint(struct operation *operation, const struct sandbox_record *record,
                             bool is_pause, checkpoint_done *done, struct error *err)
{
    struct lifecycle *lifecycle = operation->lifecycle;
    if (record->status == SANDBOX_PAUSED)
        return error_set(err, ERROR_CONFLICT, "the sandbox %s is paused", record->id);
    if (!paused_list_open(&lifecycle->paused, err))
        return false;
    struct checkpoint_options options = {
        .is_files_only = operation->request.is_files_only,
        .requires_server = operation->request.requires_server,
        .deadline_ms = lifecycle->settings.save_timeout_ms,
        .max_store_mb = lifecycle->settings.max_store_mb,
        .is_incremental = is_pause,
    };
    struct sandbox *sandbox = sandbox_of_record(record);
    const struct paused_sandbox *earlier =
        is_pause ? paused_list_find(&lifecycle->paused, record->id) : NULL;
    if (earlier != NULL &&
        layer_acquire(store_of(operation), earlier->layer_id, &operation->earlier_files, err))
        options.earlier_layer_id = layer_id(&operation->earlier_files);
    sandbox->record.status = SANDBOX_SAVING;
    checkpoint_start(lifecycle->settings.pool, sandbox, options, done, operation);
    return true;
}

/* Copies. */

static void on_copied(void *operation, struct sandbox *sandbox, struct saved_state state,
                      const struct error *err)
{
    if (sandbox != NULL)
        sandbox->record.status = SANDBOX_RUNNING;
    if (err != NULL) {
        operation_fail(operation, err);
        return;
    }
    if (state.was_unresponsive)
        keep_earlier_contexts(operation, sandbox, state.description);
    sandbox_end_hold(sandbox);
    json_decref(report_losses(&sandbox->record, &state));
    operation_succeed(operation, (struct operation_result){.sandbox = sandbox, .saved = state});
}

bool operation_start_copy(struct operation *operation, const struct sandbox_record *record,
                          struct error *err)
{
    return start_checkpoint(operation, record, false, on_copied, err);
}

/* Pauses. */

/* `sandbox` is NULL if it has ended. Otherwise it goes on running. */
static void fail_pause(struct operation *operation, struct sandbox *sandbox,
                       const struct error *err)
{
    if (sandbox != NULL) {
        sandbox_end_hold(sandbox);
        sandbox->record.status = SANDBOX_RUNNING;
        sandbox_record_log(&sandbox->record, "error", "Cannot pause: %s", err->text);
    }
    operation_fail(operation, err);
}

static struct sandbox_record make_paused_record(const struct operation *operation,
                                                const struct sandbox *sandbox)
{
    struct sandbox_record record = sandbox_record_copy(&sandbox->record);
    bool is_files_only = operation->request.is_files_only;
    record.status = SANDBOX_PAUSED;
    record.pause_mode = is_files_only ? PAUSE_FILES_ONLY : PAUSE_FULL;
    record.end_unix_ms = record.retention_start_unix_ms = system_unix_ms();
    record.was_unresponsive = operation->saved.was_unresponsive;
    text_replace(&record.drop_cause, NULL);
    json_decref(record.unsaved);
    record.unsaved = report_losses(&record, &operation->saved);
    sandbox_record_log(&record, "info", "Paused%s", is_files_only ? ", with only its files" : "");
    return record;
}

static bool commit_pause(struct operation *operation, struct sandbox *sandbox, struct error *err)
{
    struct paused_list *paused = &operation->lifecycle->paused;
    struct sandbox_record record = make_paused_record(operation, sandbox);
    struct paused_sandbox *entry;
    if (!paused_list_put(paused, &record, &operation->saved, &entry, err))
        return false;
    const struct log_field fields[] = {
        {.name = "sandbox", .text = entry->record.id},
        {.name = "mode", .text = operation->request.is_files_only ? "filesystem" : "full"},
        {.name = "unsaved_contexts", .number = (int64_t)json_array_size(entry->record.unsaved)},
        {0},
    };
    log_event("sandbox_paused", fields);
    entry->sandbox = sandbox;
    sandbox->record.pause_mode = entry->record.pause_mode;
    sandbox_pool_suspend(sandbox);
    if (operation->request.is_files_only)
        paused_list_drop_processes(paused, entry, "only files were kept");
    return true;
}

static bool is_auto_pause_due(const struct operation *operation,
                              const struct sandbox_record *record)
{
    return operation->lifecycle->is_stopping || record->end_unix_ms <= system_unix_ms();
}

static void on_files_synced(void *arg, const struct error *failure)
{
    struct operation *operation = arg;
    struct sandbox *sandbox =
        sandbox_pool_find(operation->lifecycle->settings.pool, operation->sandbox_id);
    struct error err;
    if (sandbox == NULL) {
        error_set(&err, ERROR_NOT_FOUND, "the sandbox %s ended while it was being saved",
                  operation->sandbox_id);
        fail_pause(operation, NULL, &err);
    } else if (failure != NULL) {
        fail_pause(operation, sandbox, failure);
    } else if (operation->request.type == OPERATION_AUTO_PAUSE &&
               !is_auto_pause_due(operation, &sandbox->record)) {
        sandbox->record.status = SANDBOX_RUNNING; /* a client has just extended its life */
        sandbox_end_hold(sandbox);
        operation_succeed(operation, (struct operation_result){0});
    } else if (!commit_pause(operation, sandbox, &err)) {
        fail_pause(operation, sandbox, &err);
    } else {
        sync_store(operation, STORE_RECORDS, operation_end_when_synced);
    }
}

/* What the sandbox has written to its volumes must reach the disk too. */
static void on_saved(void *arg, struct sandbox *sandbox, struct saved_state state,
                     const struct error *err)
{
    struct operation *operation = arg;
    operation->saved = state;
    if (err == NULL && state.was_unresponsive)
        keep_earlier_contexts(operation, sandbox, state.description);
    if (err != NULL)
        fail_pause(operation, sandbox, err);
    else if (state.has_new_files || sandbox->record.spec.volume_mounts != NULL)
        sync_store(operation, STORE_FILES, on_files_synced);
    else
        on_files_synced(operation, NULL);
}

bool operation_start_pause(struct operation *operation, const struct sandbox_record *record,
                           struct error *err)
{
    return start_checkpoint(operation, record, true, on_saved, err);
}

/* A client may have paused the sandbox or extended its life while this operation waited. */
bool operation_start_auto_pause(struct operation *operation, const struct sandbox_record *record,
                                struct error *err)
{
    if (record->status != SANDBOX_PAUSED && is_auto_pause_due(operation, record))
        return operation_start_pause(operation, record, err);
    if (record->status != SANDBOX_PAUSED)
        sandbox_end_hold(sandbox_of_record(record)); /* its timer may have fired a little early */
    operation_succeed(operation, (struct operation_result){0});
    return true;
}
