#include "gateway/api/template_routes.h"

#include "common/http/reply.h"
#include "gateway/api/control.h"
#include "gateway/api/requests.h"
#include "gateway/api/template_views.h"
#include "gateway/storage/snapshot_records.h"
#include "gateway/storage/sync.h"
#include "support/memory.h"

/* What E2B gives a build that names no size. */
enum {
    DEFAULT_CPU_COUNT = 2,
    DEFAULT_MEMORY_MB = 1024,
};

static struct store *store_of(const struct control *control)
{
    return control->catalog->planner->store;
}

/* Takes the reference to `value`. */
static void reply_with(struct http_request *request, int status, json_t *value)
{
    AUTO(freep) char *text = memory_check(json_dumps(value, JSON_COMPACT));
    json_decref(value);
    http_reply(request, status, "application/json", span_of(text));
}

/* Sets *id, which the caller frees, to that of a built template. */
static bool find_template(struct control *control, const char *reference, char **id,
                          struct error *err)
{
    struct store *store;
    return control_check_not_configured(control, reference, err) &&
           catalog_existing_store(control->catalog, &store, err) &&
           records_find_template(store, reference, id, err);
}

/*
 * Finds the build that a path such as /templates/ID/builds/BUILD_ID/status names. It must end in
 * `ending`.
 */
static bool find_build(struct control *control, const struct http_request *request,
                       const char *ending, struct build_record *record, struct error *err)
{
    static const char marker[] = "/builds/";
    const char *rest =
        strstr(strstr(request->path, "/templates/") + strlen("/templates/"), marker) +
        strlen(marker);
    AUTO(freep) char *id = memory_check(strndup(rest, strcspn(rest, "/")));
    if (strcmp(rest + strlen(id), ending) != 0)
        return error_set(err, ERROR_UNSUPPORTED, "this gateway does not offer %s %.200s",
                         request->method_name, request->path);
    AUTO(freep) char *template_id = NULL;
    if (!find_template(control, request->id, &template_id, err) ||
        !records_read_build(store_of(control), id, record, err))
        return false;
    if (strcmp(record->template_id, template_id) != 0)
        return error_set(err, ERROR_NOT_FOUND, "the template %s has no build %s", template_id, id);
    return true;
}

/* Builds. */

bool template_routes_add_build(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(template_request_free) struct template_request body = {0};
    if (!requests_parse_template(request->body, "name", &body, err) ||
        !control_check_not_configured(control, body.name, err) ||
        !planner_check_images(control->catalog->planner, err))
        return false;
    if ((body.tag != NULL || json_array_size(body.tags) == 0) &&
        !template_tag_add(body.tags, body.tag != NULL ? body.tag : "default", err))
        return false;
    AUTO(build_record_free)
    struct build_record record = {
        .name = text_copy(body.name),
        .cpu_count = body.cpu_count > 0 ? body.cpu_count : DEFAULT_CPU_COUNT,
        .memory_mb = body.memory_mb > 0 ? body.memory_mb : DEFAULT_MEMORY_MB,
    };
    if (!records_add_build(store_of(control), &record, body.tags, err))
        return false;
    reply_with(request, HTTP_STATUS_ACCEPTED,
               json_pack("{ss ss sb s[s] s[s] sO}", "templateID", record.template_id, "buildID",
                         record.id, "public", false, "names", record.name, "aliases", record.name,
                         "tags", body.tags));
    return true;
}

bool template_routes_start_build(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(build_record_free) struct build_record record = {0};
    if (!find_build(control, request, "", &record, err) ||
        !builder_start(control->builder, record.id, request->body, err))
        return false;
    http_reply_text(request, HTTP_STATUS_ACCEPTED, "");
    return true;
}

bool template_routes_build_status(void *control, struct http_request *request, struct error *err)
{
    AUTO(build_record_free) struct build_record record = {0};
    return find_build(control, request, "/status", &record, err) &&
           template_views_reply_status(store_of(control), &record, request, err);
}

bool template_routes_list_builds(void *control, struct http_request *request, struct error *err)
{
    AUTO(freep) char *id = NULL;
    return find_template(control, request->id, &id, err) &&
           template_views_reply_builds(store_of(control), id, request, err);
}

/* Tags. */

static bool parse_tags_request(const struct http_request *request, const char *member,
                               struct template_request *body, struct error *err)
{
    if (!requests_parse_template(request->body, member, body, err))
        return false;
    if (json_array_size(body->tags) == 0)
        return error_set(err, ERROR_INVALID, "tags must have at least one tag");
    return true;
}

bool template_routes_assign_tags(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(template_request_free) struct template_request body = {0};
    AUTO(freep) char *template_id = NULL;
    if (!parse_tags_request(request, "target", &body, err) ||
        !find_template(control, body.name, &template_id, err))
        return false;
    AUTO(freep)
    char *target = text_format("%s:%s", body.name, body.tag != NULL ? body.tag : "default");
    AUTO(freep) char *build_id = NULL;
    if (!records_find_build(store_of(control), target, &build_id, err) ||
        !records_assign_tags(store_of(control), build_id, body.tags, err))
        return false;
    reply_with(request, HTTP_STATUS_CREATED,
               json_pack("{ss sO}", "buildID", build_id, "tags", body.tags));
    return true;
}

bool template_routes_remove_tags(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(template_request_free) struct template_request body = {0};
    AUTO(freep) char *id = NULL;
    if (!parse_tags_request(request, "name", &body, err) ||
        !find_template(control, body.name, &id, err))
        return false;
    for (size_t i = 0; i < json_array_size(body.tags); i++)
        if (strcmp(json_string_value(json_array_get(body.tags, i)), "default") == 0)
            return error_set(err, ERROR_INVALID, "the tag \"default\" cannot be removed");
    if (!records_remove_tags(store_of(control), id, body.tags, err))
        return false;
    http_reply_no_content(request);
    return true;
}

bool template_routes_list_tags(void *control, struct http_request *request, struct error *err)
{
    AUTO(freep) char *id = NULL;
    return find_template(control, request->id, &id, err) &&
           template_views_reply_tags(store_of(control), id, request, err);
}

/* Templates. */

/* A built template exists once one of its builds has succeeded. */
bool template_routes_exists(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    const struct sandbox_template *configured;
    AUTO(freep) char *id = NULL;
    if (templates_find(control->catalog->configured, request->id, &configured, err))
        id = text_normalize(request->id);
    else if (!find_template(control, request->id, &id, err) ||
             !records_check_built(store_of(control), request->id, err))
        return false;
    reply_with(request, HTTP_STATUS_OK, json_pack("{ss sb}", "templateID", id, "public", false));
    return true;
}

bool template_routes_list(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    struct store *store;
    if (!catalog_existing_store(control->catalog, &store, err))
        return false;
    if (store == NULL) {
        http_reply_json(request, span_of("[]"));
        return true;
    }
    bool is_paged = text_starts_with(request->path, "/v2/");
    return template_views_reply_list(control->catalog, is_paged, request, err);
}

bool template_routes_info(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(freep) char *id = NULL;
    return find_template(control, request->id, &id, err) &&
           template_views_reply_info(control->catalog, id, request, err);
}

/* `tag` may be NULL for any. */
static bool check_unused(const struct control *control, const char *id, const char *tag,
                         struct error *err)
{
    for (const struct sandbox_record *record = NULL;
         (record = lifecycle_next(control->lifecycle, record)) != NULL;) {
        const char *colon = strchr(record->spec.template_name, ':');
        bool has_tag = tag == NULL || strcmp(colon != NULL ? colon + 1 : "default", tag) == 0;
        if (has_tag && strcmp(record->spec.template_id, id) == 0)
            return error_set(err, ERROR_INVALID,
                             "the sandbox %s uses the template %s; kill it first", record->id,
                             record->spec.alias);
    }
    return true;
}

/* A tag after the name counts only for a snapshot, whose name may have others under other tags. */
bool template_routes_delete(void *arg, struct http_request *request, struct error *err)
{
    struct control *control = arg;
    AUTO(freep) char *id = NULL;
    if (!find_template(control, request->id, &id, err))
        return false;
    const char *colon = strchr(request->id, ':');
    AUTO(freep) char *tag = colon != NULL ? text_normalize(colon + 1) : NULL;
    bool is_deleted = false;
    if (tag != NULL && (!check_unused(control, id, tag, err) ||
                        !records_delete_one_snapshot(store_of(control), id, tag, &is_deleted, err)))
        return false;
    if (!is_deleted) {
        if (!check_unused(control, id, NULL, err))
            return false;
        builder_cancel(control->builder, id, "the template was deleted");
        if (!records_delete_template(store_of(control), id, err))
            return false;
    }
    if (!store_sync(store_of(control), STORE_RECORDS, err))
        return false;
    catalog_collect_layers(control->catalog);
    sandbox_pool_evict_templates(control->pool);
    http_reply_no_content(request);
    return true;
}
