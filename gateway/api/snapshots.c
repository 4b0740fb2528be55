#include "gateway/api/snapshots.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/members.h"
#include "gateway/api/template_views.h"
#include "gateway/storage/snapshot_records.h"
#include "gateway/storage/sync.h"
#include "protocol/document.h"
#include "support/log.h"
#include "support/memory.h"

struct snapshot {
    struct planner *planner;
    struct http_request *request;
    char *name; /* may be NULL, as may `tag` */
    char *tag;
    int cpu_count;
    int memory_mb;
    struct saved_state saved;
    char *json; /* the reply */
};

static void snapshot_free(struct snapshot *snapshot)
{
    saved_state_free(snapshot->planner->store, &snapshot->saved);
    free(snapshot->name);
    free(snapshot->tag);
    free(snapshot->json);
    free(snapshot);
}

/* `err` is NULL on success. */
static void finish(void *arg, const struct error *err)
{
    struct snapshot *snapshot = arg;
    if (err != NULL)
        control_reply_error(snapshot->request, err);
    else
        http_reply(snapshot->request, HTTP_STATUS_CREATED, "application/json",
                   span_of(snapshot->json));
    snapshot_free(snapshot);
}

static void on_files_synced(void *arg, const struct error *failure)
{
    struct snapshot *snapshot = arg;
    struct planner *planner = snapshot->planner;
    const struct snapshot_record record = {
        .name = snapshot->name,
        .tag = snapshot->tag != NULL ? snapshot->tag : "default",
        .sandbox_id = snapshot->request->id,
        .cpu_count = snapshot->cpu_count,
        .memory_mb = snapshot->memory_mb,
        .layer = &snapshot->saved.files,
        .description = snapshot->saved.description,
    };
    struct error err;
    if (failure == NULL && !records_add_snapshot(planner->store, &record, &snapshot->json, &err))
        failure = &err;
    if (failure != NULL) {
        finish(snapshot, failure);
        return;
    }
    log_event("snapshot_made",
              (const struct log_field[]){{.name = "sandbox", .text = record.sandbox_id}, {0}});
    store_sync_on_worker(planner->store, planner->host->workers, STORE_RECORDS, finish, snapshot);
}

static void on_saved(void *arg, struct operation_result result, const struct error *err)
{
    struct snapshot *snapshot = arg;
    if (err != NULL) {
        finish(snapshot, err);
        return;
    }
    snapshot->saved = result.saved;
    snapshot->cpu_count = result.sandbox->record.cpu_count;
    snapshot->memory_mb = result.sandbox->record.memory_mb;
    sandbox_record_log(&result.sandbox->record, "info", "Saved for a snapshot");
    struct planner *planner = snapshot->planner;
    store_sync_on_worker(planner->store, planner->host->workers, STORE_FILES, on_files_synced,
                         snapshot);
}

static bool read_request(const struct control *control, struct snapshot *snapshot,
                         bool *is_files_only, struct error *err)
{
    json_auto_t *body = NULL;
    const char *name;
    if (!members_parse_body(snapshot->request->body, &body, err) ||
        !members_set_if_false(body, "memory", is_files_only, err) ||
        !document_optional_text(body, "name", &name, err))
        return false;
    return name == NULL || (template_name_parse(name, &snapshot->name, &snapshot->tag, err) &&
                            control_check_not_configured(control, snapshot->name, err));
}

bool snapshots_create(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct snapshot *snapshot = NEW(struct snapshot);
    *snapshot = (struct snapshot){.planner = control->catalog->planner, .request = request};
    struct operation_request copy = {.type = OPERATION_COPY};
    if (!read_request(control, snapshot, &copy.is_files_only, err)) {
        snapshot_free(snapshot);
        return false;
    }
    lifecycle_submit(control->lifecycle, request->id, copy, on_saved, snapshot);
    return true;
}

bool snapshots_list(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct store *store;
    if (!catalog_existing_store(control->catalog, &store, err))
        return false;
    if (store != NULL)
        return template_views_reply_snapshots(store, request, err);
    http_reply_json(request, span_of("[]"));
    return true;
}
