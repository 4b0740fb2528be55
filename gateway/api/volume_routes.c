#include "gateway/api/volume_routes.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/members.h"
#include "gateway/storage/sync.h"
#include "protocol/document.h"
#include "protocol/emit.h"
#include "support/memory.h"

static void reply_with_volume(struct http_request *request, int status, const struct volume *volume)
{
    struct buffer json = {0};
    emit_begin_object(&json);
    emit_text_member(&json, "volumeID", volume->id);
    emit_text_member(&json, "name", volume->name);
    emit_text_member(&json, "token", volume->token);
    emit_end_object(&json);
    http_reply_buffer(request, status, "application/json", &json);
}

/* Reading. */

bool volume_routes_list(void *arg, struct http_request *request, struct error *err)
{
    static const char sql[] = "SELECT json_group_array(json_object('volumeID', id, 'name', name))"
                              " FROM (SELECT * FROM volumes WHERE owner = ?1 ORDER BY rowid)";
    const struct control *control = arg;
    struct store *store;
    AUTO(list_free) struct list json = {0};
    if (!lifecycle_existing_store(control->lifecycle, &store, err) ||
        (store != NULL &&
         !database_run(store->database, sql, SQL_VALUES(store->owner), &json, err)))
        return false;
    http_reply_json(request, span_of(json.count > 0 ? json.items[0] : "[]"));
    return true;
}

bool volume_routes_info(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct store *store;
    AUTO(volume_close) struct volume volume = {0};
    if (!lifecycle_existing_store(control->lifecycle, &store, err) ||
        !volume_open(store, request->id, &volume, err))
        return false;
    reply_with_volume(request, HTTP_STATUS_OK, &volume);
    return true;
}

/* Creating and deleting. Each replies once its change is on the disk. */

struct change {
    struct http_request *request;
    struct store *store;
    struct volume volume;
};

/* Takes over *volume. */
static void sync_change(const struct control *control, struct http_request *request,
                        struct volume *volume, store_synced *synced)
{
    struct planner *planner = control->catalog->planner;
    struct change *change = NEW(struct change);
    *change = (struct change){request, planner->store, *volume};
    *volume = (struct volume){0};
    store_sync_on_worker(planner->store, planner->host->workers, STORE_RECORDS, synced, change);
}

static void on_created(void *arg, const struct error *err)
{
    AUTO(freep) struct change *change = arg;
    if (err != NULL)
        http_reply_json_error(change->request, err);
    else
        reply_with_volume(change->request, HTTP_STATUS_CREATED, &change->volume);
    volume_close(&change->volume);
}

bool volume_routes_create(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    json_auto_t *body = NULL;
    const char *name;
    struct store *store;
    long long room_bytes;
    if (!members_parse_body(request->body, &body, err) ||
        !document_optional_text(body, "name", &name, err) ||
        !lifecycle_open_store(control->lifecycle, &store, err) ||
        !store_room_bytes(store, control->max_store_mb, &room_bytes, err))
        return false;
    if (room_bytes <= 0)
        return error_set(err, ERROR_NO_SPACE, STORE_FULL_MESSAGE);
    AUTO(volume_close) struct volume volume = {0};
    if (!volume_create(store, name != NULL ? name : "", &volume, err))
        return false;
    sync_change(control, request, &volume, on_created);
    return true;
}

static void on_deleted(void *arg, const struct error *err)
{
    AUTO(freep) struct change *change = arg;
    volume_delete_files(change->store, &change->volume);
    volume_close(&change->volume);
    if (err != NULL)
        http_reply_json_error(change->request, err);
    else
        http_reply_no_content(change->request);
}

bool volume_routes_delete(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct store *store;
    AUTO(volume_close) struct volume volume = {0};
    if (!lifecycle_existing_store(control->lifecycle, &store, err) ||
        !volume_open(store, request->id, &volume, err) ||
        !volume_delete_record(store, &volume, err))
        return false;
    sync_change(control, request, &volume, on_deleted);
    return true;
}
