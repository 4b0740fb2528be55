#include "gateway/api/template_views.h"

#include "common/http/reply.h"
#include "gateway/api/pages.h"
#include "gateway/api/views.h"
#include "gateway/storage/snapshot_records.h"
#include "protocol/e2b/names.h"
#include "protocol/emit.h"
#include "support/memory.h"
#include "support/url.h"

#include <limits.h>

/* SQLite writes the JSON of records, whose texts are all ours. In these, `b` is a build. */

#define BUILD_MEMBERS                                                                              \
    "'buildID', b.id, 'status', b.status, 'createdAt', b.created, 'updatedAt', b.updated,"         \
    "'cpuCount', b.cpu_count, 'memoryMB', b.memory_mb"

/*
 * A template is shown with the build that has the default tag, or else the newest ready one. ?1 is
 * the disk.
 */
#define SELECT_TEMPLATES                                                                           \
    "SELECT json_patch(json_object('templateID', t.id, 'names', json_array(name),"                 \
    "  'aliases', json_array(name), 'public', json('false'), 'isDefault', json('false'),"          \
    "  'createdAt', t.created, 'updatedAt', b.updated, 'createdBy', NULL,"                         \
    "  'lastSpawnedAt', last_spawned, 'spawnCount', spawn_count,"                                  \
    "  'buildCount', (SELECT count(*) FROM builds WHERE template = t.id),"                         \
    "  'buildStatus', (SELECT status FROM builds WHERE template = t.id ORDER BY rowid DESC),"      \
    "  'buildID', b.id, 'cpuCount', b.cpu_count, 'memoryMB', b.memory_mb,"                         \
    "  'diskSizeMB', ?1 + 0, 'envdVersion', '" ENVD_VERSION "'),"                                  \
    "  iif(b.id IN (SELECT build FROM tags WHERE tag = 'default'),"                                \
    "    json_object('defaultBuild', json_object(" BUILD_MEMBERS ")), '{}'))"                      \
    " FROM templates t JOIN builds b ON b.id = (SELECT id FROM builds WHERE template = t.id"       \
    "  ORDER BY id IN (SELECT build FROM tags WHERE tag = 'default') DESC,"                        \
    "    status = 'ready' DESC, rowid DESC)"

/* Templates. */

bool template_views_reply_list(struct catalog *catalog, bool is_paged, struct http_request *request,
                               struct error *err)
{
    struct page page = page_of_everything;
    if (is_paged && !page_read(request, &page, err))
        return false;
    AUTO(freep) char *disk_mb = text_format("%d", catalog_built_disk_mb(catalog));
    return page_reply(catalog->planner->store, SELECT_TEMPLATES " ORDER BY t.rowid",
                      SQL_VALUES(disk_mb), page, request, err);
}

bool template_views_reply_info(struct catalog *catalog, const char *template_id,
                               struct http_request *request, struct error *err)
{
    AUTO(freep) char *disk_mb = text_format("%d", catalog_built_disk_mb(catalog));
    AUTO(list_free) struct list found = {0};
    if (!database_run(catalog->planner->store->database, SELECT_TEMPLATES " WHERE t.id = ?2",
                      SQL_VALUES(disk_mb, template_id), &found, err))
        return false;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no template %s", template_id);
    http_reply_json(request, span_of(found.items[0]));
    return true;
}

bool template_views_reply_tags(struct store *store, const char *template_id,
                               struct http_request *request, struct error *err)
{
    static const char sql[] =
        "SELECT json_object('tag', tag, 'buildID', build, 'createdAt', created)"
        " FROM tags WHERE template = ?1 ORDER BY tag";
    return page_reply(store, sql, SQL_VALUES(template_id), page_of_everything, request, err);
}

bool template_views_reply_snapshots(struct store *store, struct http_request *request,
                                    struct error *err)
{
    static const char sql[] =
        "SELECT " SNAPSHOT_JSON " FROM templates JOIN tags ON tags.template = templates.id"
        " JOIN builds ON builds.id = build WHERE sandbox = coalesce(?1, sandbox)"
        "  AND coalesce(?2, name) IN (name, name || ':' || tag, templates.id, templates.id || ':' "
        "|| tag)"
        " ORDER BY builds.rowid DESC, tag";
    struct page page;
    AUTO(freep) char *sandbox_id = NULL;
    AUTO(freep) char *typed_name = NULL;
    if (!page_read(request, &page, err) ||
        !http_parameter(request, "sandboxID", &sandbox_id, err) ||
        !http_parameter(request, "name", &typed_name, err))
        return false;
    AUTO(freep) char *name = typed_name != NULL ? text_normalize(typed_name) : NULL;
    return page_reply(store, sql, SQL_VALUES(sandbox_id, name), page, request, err);
}

/* Builds. */

/*
 * Returns all values of a parameter that may be repeated, each between commas, or "" if there are
 * none. The caller frees it.
 */
static char *read_filter(const struct http_request *request, const char *name)
{
    struct buffer values = {0};
    AUTO(freep) char *query = text_copy(request->query);
    for (char *rest = query, *value; (value = strsep(&rest, "&")) != NULL;) {
        if (strcmp(strsep(&value, "="), name) != 0 || value == NULL || value[0] == '\0')
            continue;
        AUTO(freep) char *decoded = url_decode_query_text(value);
        AUTO(freep) char *normalized = text_normalize(decoded);
        buffer_printf(&values, ",%s,", normalized);
    }
    return buffer_text(&values);
}

bool template_views_reply_builds(struct store *store, const char *template_id,
                                 struct http_request *request, struct error *err)
{
    static const char sql[] =
        "SELECT json_object(" BUILD_MEMBERS
        ", 'tags', json((SELECT json_group_array(tag) FROM tags WHERE build = b.id)))"
        " FROM builds b WHERE template = ?1 AND (?2 = '' OR instr(?2, ',' || status || ','))"
        "  AND (?3 = '' OR id IN (SELECT build FROM tags WHERE instr(?3, ',' || tag || ',')))"
        " ORDER BY rowid DESC";
    AUTO(freep) char *statuses = read_filter(request, "statuses");
    AUTO(freep) char *tags = read_filter(request, "tags");
    struct page page;
    return page_read(request, &page, err) &&
           page_reply(store, sql, SQL_VALUES(template_id, statuses, tags), page, request, err);
}

/*
 * `columns` has the time, the level and the message of each line. Those can be any bytes, which
 * emit.h handles.
 */
static void add_log_entries(struct buffer *json, const struct list *columns)
{
    emit_value_member(json, "logs", span_of("[]"));
    emit_key(json, "logEntries");
    emit_begin_array(json);
    for (size_t i = 0; i < columns->count; i += 3) {
        emit_item(json);
        emit_begin_object(json);
        emit_text_member(json, "timestamp", columns->items[i]);
        emit_text_member(json, "level", columns->items[i + 1]);
        emit_text_member(json, "message", columns->items[i + 2]);
        emit_end_object(json);
    }
    emit_end_array(json);
}

static void add_reason(struct buffer *json, const char *message, const char *step)
{
    emit_key(json, "reason");
    emit_begin_object(json);
    emit_text_member(json, "message", message);
    if (step[0] != '\0')
        emit_text_member(json, "step", step);
    emit_end_object(json);
}

bool template_views_reply_status(struct store *store, const struct build_record *build,
                                 struct http_request *request, struct error *err)
{
    struct page page;
    if (!page_read(request, &page, err) ||
        !http_number_parameter(request, "logsOffset", 0, INT_MAX, &page.offset, err))
        return false;
    AUTO(freep)
    char *log_sql =
        text_format("SELECT time, level, message FROM build_logs WHERE build = ?1 AND number >= %ld"
                    " ORDER BY number LIMIT %ld",
                    page.offset, page.size);
    AUTO(list_free) struct list lines = {0};
    if (!database_run(store->database, log_sql, SQL_VALUES(build->id), &lines, err))
        return false;

    struct buffer json = {0};
    emit_begin_object(&json);
    emit_text_member(&json, "templateID", build->template_id);
    emit_text_member(&json, "buildID", build->id);
    emit_text_member(&json, "status", build->status);
    add_log_entries(&json, &lines);
    if (build->failure[0] != '\0')
        add_reason(&json, build->failure, build->failed_step);
    emit_end_object(&json);
    http_reply_buffer(request, HTTP_STATUS_OK, "application/json", &json);
    return true;
}
