#include "gateway/storage/snapshot_records.h"

#include "protocol/random.h"
#include "support/buffer.h"
#include "support/memory.h"

bool records_add_snapshot(struct store *store, const struct snapshot_record *record, char **json,
                          struct error *err)
{
    static const char sql[] =
        "BEGIN IMMEDIATE;"
        "INSERT OR IGNORE INTO templates (id, name, created) VALUES (?1, ?2, " SQL_NOW ");"
        "INSERT INTO builds (id, template, status, owner, wanted_tags, cpu_count, memory_mb, layer,"
        "    config, sandbox, description, created, updated)"
        "  SELECT ?3, id, 'ready', '', json_array(?4), ?5, ?6, ?7, coalesce(?9 -> 'config', '{}'),"
        "    ?8, ?9, " SQL_NOW ", " SQL_NOW " FROM templates WHERE name = ?2;"
        "INSERT OR REPLACE INTO tags SELECT template, ?4, id, " SQL_NOW
        " FROM builds WHERE id = ?3;"
        "SELECT " SNAPSHOT_JSON " FROM templates JOIN tags ON template = id WHERE build = ?3;"
        "COMMIT";
    AUTO(freep) char *template_id = records_new_template_id();
    char build_id[UUID_SIZE];
    random_uuid(build_id);
    AUTO(freep) char *cpu_count = text_format("%d", record->cpu_count);
    AUTO(freep) char *memory_mb = text_format("%d", record->memory_mb);
    AUTO(freep) char *description = memory_check(json_dumps(record->description, JSON_COMPACT));
    AUTO(list_free) struct list found = {0};
    if (!database_run(store->database, sql,
                      SQL_VALUES(template_id, record->name != NULL ? record->name : template_id,
                                 build_id, record->tag, cpu_count, memory_mb,
                                 layer_id(record->layer), record->sandbox_id, description),
                      &found, err))
        return false;
    *json = text_copy(found.items[0]);
    return true;
}

bool records_delete_one_snapshot(struct store *store, const char *template_id, const char *tag,
                                 bool *is_deleted, struct error *err)
{
    static const char count[] =
        "SELECT count(sandbox) > 0, total(tag = ?2) > 0, total(tag != ?2) > 0"
        " FROM tags JOIN builds ON builds.id = build WHERE tags.template = ?1";
    static const char delete[] =
        "BEGIN IMMEDIATE;"
        "DELETE FROM builds WHERE id = (SELECT build FROM tags WHERE template = ?1 AND tag = ?2)"
        "  AND id NOT IN (SELECT build FROM tags WHERE tag != ?2);"
        "DELETE FROM tags WHERE template = ?1 AND tag = ?2;"
        "COMMIT";
    AUTO(list_free) struct list row = {0};
    if (!database_run(store->database, count, SQL_VALUES(template_id, tag), &row, err))
        return false;
    bool has_snapshots = strcmp(row.items[0], "1") == 0;
    bool has_tag = strcmp(row.items[1], "1") == 0;
    bool has_other_tags = strcmp(row.items[2], "1") == 0;
    if (has_snapshots && !has_tag)
        return error_set(err, ERROR_NOT_FOUND, "there is no snapshot with the tag %.200s", tag);
    *is_deleted = has_snapshots && has_other_tags;
    return !*is_deleted ||
           database_run(store->database, delete, SQL_VALUES(template_id, tag), NULL, err);
}
