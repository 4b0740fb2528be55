#include "cli/inventory.h"

#include "gateway/storage/file_tree.h"
#include "gateway/storage/snapshot_records.h"
#include "gateway/storage/sync.h"
#include "gateway/storage/volumes.h"
#include "support/buffer.h"
#include "support/memory.h"
#include "support/system.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    COLUMN_COUNT = 5,
    SIZE_COLUMN = 3,
};

#define LOCAL_TIME(value) "strftime('%Y-%m-%d %H:%M', " value ", 'localtime')"
#define PAUSE_TIME LOCAL_TIME("(record ->> 'end_unix_ms') / 1000, 'unixepoch'")
#define LAST_BUILD_TIME LOCAL_TIME("(SELECT max(updated) FROM builds WHERE template = t.id)")

/* Listing. */

/* `cells` has the heading and then the rows, whose SIZE_COLUMN is in bytes. */
static void print_table(struct list *cells)
{
    if (cells->count == COLUMN_COUNT)
        return;
    int widths[COLUMN_COUNT] = {0};
    for (size_t i = 0; i < cells->count; i++) {
        char **cell = &cells->items[i];
        if (i > COLUMN_COUNT && i % COLUMN_COUNT == SIZE_COLUMN) {
            AUTO(freep) char *bytes = *cell;
            *cell = text_format("%.1f MB", strtod(bytes, NULL) / 1e6);
        }
        widths[i % COLUMN_COUNT] = MAX(widths[i % COLUMN_COUNT], (int)strlen(*cell));
    }
    for (size_t i = 0; i < cells->count; i++) {
        size_t column = i % COLUMN_COUNT;
        if (column == COLUMN_COUNT - 1)
            puts(cells->items[i]);
        else
            printf(column == SIZE_COLUMN ? "%*s  " : "%-*s  ", widths[column], cells->items[i]);
    }
}

bool inventory_list_sandboxes(struct store *store, struct error *err)
{
    static const char sql[] =
        "SELECT paused.id, iif(is_resumed AND ?1, 'resumed', 'paused'), record ->> '$.spec.alias',"
        "  size_bytes, " PAUSE_TIME
        " FROM paused JOIN layers ON layers.id = layer WHERE owner = '' ORDER BY paused.rowid";
    AUTO(list_free) struct list cells = {0};
    LIST_ADD(&cells, "ID", "STATE", "TEMPLATE", "DISK", "PAUSED");
    if (!database_run(store->database, sql, SQL_VALUES(store_has_holder(store) ? "1" : "0"), &cells,
                      err))
        return false;
    print_table(&cells);
    return true;
}

/*
 * Replaces each row's size, which has names of directories in `parent` so far, by their disk use.
 */
static bool measure_rows(struct list *cells, const char *parent, struct error *err)
{
    if (!id_map_gain_rights(err))
        return false;
    for (size_t i = COLUMN_COUNT + SIZE_COLUMN; i < cells->count; i += COLUMN_COUNT) {
        AUTO(freep) char *names = cells->items[i];
        long long size_bytes = 0;
        for (char *rest = names, *name; (name = strsep(&rest, ",")) != NULL && name[0] != '\0';) {
            AUTO(freep) char *path = system_absolute_path(name, parent);
            size_bytes += file_tree_size_bytes(path, 0);
        }
        cells->items[i] = text_format("%lld", size_bytes);
    }
    return true;
}

/* A template's size is that of all its builds' layers, without those of stored images. */
bool inventory_list_templates(struct store *store, struct error *err)
{
    static const char sql[] =
        "SELECT name, id,"
        "  iif(EXISTS (SELECT * FROM builds WHERE template = t.id AND sandbox NOT NULL), "
        "'snapshot', 'built'),"
        "  (WITH RECURSIVE used(id) AS ("
        "     SELECT layer FROM builds WHERE template = t.id AND layer NOT NULL UNION"
        "     SELECT parent FROM layers JOIN used USING (id) WHERE parent NOT NULL)"
        "   SELECT group_concat(id) FROM used WHERE id NOT IN (SELECT layer FROM images)),"
        "  " LAST_BUILD_TIME " FROM templates t ORDER BY name";
    AUTO(list_free) struct list cells = {0};
    LIST_ADD(&cells, "NAME", "ID", "KIND", "DISK", "UPDATED");
    if (!database_run(store->database, sql, NULL, &cells, err) ||
        !measure_rows(&cells, store->layers_directory, err))
        return false;
    print_table(&cells);
    return true;
}

bool inventory_list_volumes(struct store *store, struct error *err)
{
    static const char sql[] =
        "SELECT name, id, (SELECT count(*) FROM paused WHERE instr(record, volumes.id)), id,"
        " " LOCAL_TIME("created") " FROM volumes WHERE owner = '' ORDER BY name";
    AUTO(list_free) struct list cells = {0};
    LIST_ADD(&cells, "NAME", "ID", "MOUNTED BY PAUSED", "DISK", "CREATED");
    if (!database_run(store->database, sql, NULL, &cells, err) ||
        !measure_rows(&cells, store->volumes_directory, err))
        return false;
    print_table(&cells);
    return true;
}

/* Removing. */

static bool collect_layers(struct store *store, struct error *err)
{
    return store_sync(store, STORE_RECORDS, err) && layers_collect(store, &(size_t){0}, err);
}

bool inventory_remove_sandbox(struct store *store, const char *id, struct error *err)
{
    AUTO(freep) char *clean_id = text_normalize(id);
    if (!database_run(store->database, "DELETE FROM paused WHERE id = ?1 AND owner = ''",
                      SQL_VALUES(clean_id), NULL, err))
        return false;
    if (sqlite3_changes(store->database) == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no paused sandbox %s in %s", id,
                         store->state_dir);
    return collect_layers(store, err);
}

static bool check_has_snapshots(struct store *store, const char *template_id, struct error *err)
{
    AUTO(list_free) struct list found = {0};
    if (!database_run(store->database,
                      "SELECT id FROM builds WHERE template = ?1 AND sandbox NOT NULL",
                      SQL_VALUES(template_id), &found, err))
        return false;
    if (found.count == 0)
        return error_set(
            err, ERROR_INVALID,
            "a built template is removed with all of its tags, so give its name without one");
    return true;
}

bool inventory_remove_template(struct store *store, const char *name, struct error *err)
{
    AUTO(freep) char *id = NULL;
    if (!records_find_template(store, name, &id, err))
        return false;
    const char *colon = strchr(name, ':');
    AUTO(freep) char *tag = colon != NULL ? text_normalize(colon + 1) : NULL;
    bool is_deleted = false;
    if (tag != NULL && (!check_has_snapshots(store, id, err) ||
                        !records_delete_one_snapshot(store, id, tag, &is_deleted, err)))
        return false;
    return (is_deleted || records_delete_template(store, id, err)) && collect_layers(store, err);
}

bool inventory_remove_volume(struct store *store, const char *name, struct error *err)
{
    struct span trimmed = span_trim(span_of(name));
    AUTO(freep) char *clean = memory_check(strndup(trimmed.data, trimmed.size));
    AUTO(volume_close) struct volume volume = {0};
    if (!volume_open_by_name(store, clean, &volume, err) &&
        !volume_open(store, clean, &volume, err))
        return false;
    if (!volume_delete_record(store, &volume, err) || !store_sync(store, STORE_RECORDS, err))
        return false;
    volume_delete_files(store, &volume);
    return true;
}
