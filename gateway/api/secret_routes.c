#include "gateway/api/secret_routes.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/members.h"
#include "gateway/api/pages.h"
#include "gateway/storage/sync.h"
#include "protocol/document.h"
#include "support/memory.h"

enum {
    MAX_METADATA_SIZE = 16 * 1024
};

/* Selects secrets as JSON. They have their placeholder unless ?2 is 'false'. */
#define SELECT_SECRETS                                                                             \
    "SELECT json_patch(json_object('secretID', id, 'name', name, 'currentVersion', version,"       \
    "  'metadata', json(metadata), 'createdAt', created, 'updatedAt', updated,"                    \
    "  'randomizedPlaceholder',"                                                                   \
    "  json(iif(placeholder = '${e2b.secrets.' || name || '}', 'false', 'true'))),"                \
    "  json_object('placeholder', iif(lower(?2) = 'false', NULL, placeholder))) FROM secrets"

/* Sets *json, which the caller frees. */
static bool describe(struct store *store, const char *id, const char *includes_placeholder,
                     char **json, struct error *err)
{
    AUTO(list_free) struct list found = {0};
    if (!database_run(store->database, SELECT_SECRETS " WHERE id = ?1",
                      SQL_VALUES(id, includes_placeholder), &found, err))
        return false;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no secret %s", id);
    *json = text_copy(found.items[0]);
    return true;
}

/* Finds the secret in the request's path. The caller frees *id. */
static bool find(const struct control *control, const struct http_request *request,
                 struct store **store, char **id, struct error *err)
{
    return lifecycle_existing_store(control->lifecycle, store, err) &&
           secrets_find(*store, request->id, id, err);
}

/* Reading. */

bool secret_routes_list(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    struct store *store;
    struct page page;
    return lifecycle_existing_store(control->lifecycle, &store, err) &&
           page_read(request, &page, err) &&
           page_reply(store, SELECT_SECRETS " WHERE owner = ?1 ORDER BY rowid",
                      SQL_VALUES(store != NULL ? store->owner : "", NULL), page, request, err);
}

bool secret_routes_info(void *control, struct http_request *request, struct error *err)
{
    struct store *store;
    AUTO(freep) char *id = NULL;
    AUTO(freep) char *includes_placeholder = NULL;
    AUTO(freep) char *json = NULL;
    if (!find(control, request, &store, &id, err) ||
        !http_parameter(request, "includePlaceholder", &includes_placeholder, err) ||
        !describe(store, id, includes_placeholder, &json, err))
        return false;
    http_reply_json(request, span_of(json));
    return true;
}

/* Changing. Each handler replies once its change is on the disk. */

struct change {
    struct http_request *request;
    int status;
    char *json; /* NULL for no body */
};

static void on_synced(void *arg, const struct error *err)
{
    AUTO(freep) struct change *change = arg;
    if (err != NULL)
        http_reply_json_error(change->request, err);
    else if (change->json == NULL)
        http_reply_no_content(change->request);
    else
        http_reply(change->request, change->status, "application/json", span_of(change->json));
    free(change->json);
}

/* Takes the change's JSON. */
static void reply_when_synced(const struct control *control, struct change change)
{
    struct planner *planner = control->catalog->planner;
    struct change *copy = NEW(struct change);
    *copy = change;
    store_sync_on_worker(planner->store, planner->host->workers, STORE_RECORDS, on_synced, copy);
}

/* The body of a create or an update, and what the spec borrows. A zeroed struct is safe to free. */
struct secret_request {
    json_t *body;
    char *metadata;
    struct secret_spec spec;
};

static void secret_request_free(struct secret_request *parsed)
{
    json_decref(parsed->body);
    free(parsed->metadata);
}

/* The parser's own error could quote the value. */
static bool parse(struct span body, struct secret_request *parsed, struct error *err)
{
    if (!members_parse_body(body, &parsed->body, err))
        return error_set(err, ERROR_MALFORMED, "the body must be a JSON object");
    struct secret_spec *spec = &parsed->spec;
    const char *name = document_text(members_get(parsed->body, "name"));
    spec->name = name != NULL ? name : "";
    spec->value = document_text(members_get(parsed->body, "value"));
    if (spec->value == NULL)
        return error_set(err, ERROR_MALFORMED, "value must be a string with no NUL");
    json_t *metadata = members_get(parsed->body, "metadata");
    if (!members_check_metadata(metadata, err))
        return false;
    spec->metadata = parsed->metadata = json_dumps(metadata, JSON_COMPACT);
    if (spec->metadata != NULL && strlen(spec->metadata) > MAX_METADATA_SIZE)
        return error_set(err, ERROR_INVALID, "metadata may have %d bytes at most",
                         MAX_METADATA_SIZE);
    return members_read_flag(parsed->body, "randomizedPlaceholder",
                             &spec->has_randomized_placeholder, err);
}

bool secret_routes_create(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    AUTO(secret_request_free) struct secret_request parsed = {0};
    struct store *store;
    AUTO(freep) char *id = NULL;
    struct change change = {.request = request, .status = HTTP_STATUS_CREATED};
    if (!parse(request->body, &parsed, err) ||
        !lifecycle_open_store(control->lifecycle, &store, err) ||
        !secrets_create(store, control->secrets_key, parsed.spec, &id, err) ||
        !describe(store, id, NULL, &change.json, err))
        return false;
    reply_when_synced(control, change);
    return true;
}

bool secret_routes_update(void *arg, struct http_request *request, struct error *err)
{
    const struct control *control = arg;
    AUTO(secret_request_free) struct secret_request parsed = {0};
    struct store *store;
    AUTO(freep) char *id = NULL;
    struct change change = {.request = request, .status = HTTP_STATUS_OK};
    if (!parse(request->body, &parsed, err) || !find(control, request, &store, &id, err) ||
        !secrets_update(store, control->secrets_key, id, parsed.spec, err) ||
        !describe(store, id, "false", &change.json, err))
        return false;
    reply_when_synced(control, change);
    return true;
}

bool secret_routes_delete(void *control, struct http_request *request, struct error *err)
{
    struct store *store;
    AUTO(freep) char *id = NULL;
    if (!find(control, request, &store, &id, err) || !secrets_delete(store, id, err))
        return false;
    reply_when_synced(control, (struct change){.request = request});
    return true;
}
