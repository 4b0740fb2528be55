#include "gateway/storage/template_records.h"

#include "protocol/random.h"
#include "support/buffer.h"
#include "support/log.h"
#include "support/memory.h"

enum {
    MAX_NAME_SIZE = 128,
    TEMPLATE_ID_DIGITS = 20,
};

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"

/* Names. */

static bool is_word(const char *text, const char *characters)
{
    size_t size = strlen(text);
    return size > 0 && size <= MAX_NAME_SIZE && strspn(text, characters) == size;
}

static bool check_tag(const char *tag, struct error *err)
{
    if (!is_word(tag, NAME_CHARACTERS "."))
        return error_set(
            err, ERROR_INVALID,
            "\"%.200s\" is not a tag, which has up to %d of a-z, 0-9, \".\", \"_\" and \"-\"", tag,
            MAX_NAME_SIZE);
    return true;
}

bool template_name_parse(const char *typed, char **name, char **tag, struct error *err)
{
    *name = text_normalize(typed);
    char *rest = *name;
    strsep(&rest, ":");
    *tag = rest != NULL ? text_copy(rest) : NULL;

    AUTO(freep) char *first = text_copy(*name);
    char *second = first;
    strsep(&second, "/");
    if (!is_word(first, NAME_CHARACTERS) || (second != NULL && !is_word(second, NAME_CHARACTERS)))
        return error_set(
            err, ERROR_INVALID,
            "\"%.200s\" is not a template's name, which has up to %d of a-z, 0-9, \"_\" and \"-\"",
            typed, MAX_NAME_SIZE);
    return *tag == NULL || check_tag(*tag, err);
}

bool template_tag_add(json_t *tags, const char *typed, struct error *err)
{
    AUTO(freep) char *tag = text_normalize(typed);
    if (!check_tag(tag, err))
        return false;
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (strcmp(json_string_value(json_array_get(tags, i)), tag) == 0)
            return true;
    json_array_append_new(tags, json_string(tag));
    return true;
}

/* Finding. */

/* Runs a query whose values are the reference's name and tag. */
static bool find_id(struct store *store, const char *sql, const char *reference, char **id,
                    struct error *err)
{
    AUTO(freep) char *name = text_normalize(reference);
    char *tag = name;
    strsep(&tag, ":");
    AUTO(list_free) struct list found = {0};
    if (store != NULL &&
        !database_run(store->database, sql, SQL_VALUES(name, tag != NULL ? tag : "default"), &found,
                      err))
        return false;
    if (found.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no template %.200s", reference);
    *id = text_copy(found.items[0]);
    return true;
}

bool records_find_template(struct store *store, const char *reference, char **id, struct error *err)
{
    return find_id(store, "SELECT id FROM templates WHERE ?1 IN (id, name)", reference, id, err);
}

bool records_find_build(struct store *store, const char *reference, char **id, struct error *err)
{
    static const char sql[] =
        "SELECT builds.id FROM templates JOIN builds ON template = templates.id"
        " WHERE ?1 IN (templates.id, name) AND status = 'ready'"
        "  AND (builds.id = ?2 OR builds.id IN (SELECT build FROM tags WHERE tag = ?2))";
    return find_id(store, sql, reference, id, err);
}

bool records_check_built(struct store *store, const char *reference, struct error *err)
{
    static const char any_tag[] =
        "SELECT build FROM templates JOIN tags ON template = id WHERE ?1 IN (id, name)";
    AUTO(freep) char *id = NULL;
    if (strchr(reference, ':') != NULL)
        return records_find_build(store, reference, &id, err);
    return find_id(store, any_tag, reference, &id, err);
}

/* Builds. */

void build_record_free(struct build_record *record)
{
    free(record->id);
    free(record->template_id);
    free(record->name);
    free(record->layer_id);
    free(record->config);
    free(record->status);
    free(record->failure);
    free(record->failed_step);
    free(record->description);
}

static const char *owner_name(const struct store *store)
{
    return basename(store->scratch_directory);
}

char *records_new_template_id(void)
{
    char digits[RANDOM_KEY_SIZE];
    random_key(digits);
    return text_format("%.*s", TEMPLATE_ID_DIGITS, digits);
}

bool records_add_build(struct store *store, struct build_record *record, const json_t *tags,
                       struct error *err)
{
    static const char sql[] =
        "BEGIN IMMEDIATE;"
        "INSERT OR IGNORE INTO templates (id, name, created) VALUES (?1, ?2, " SQL_NOW ");"
        "INSERT INTO builds (id, template, status, owner, wanted_tags, cpu_count, memory_mb, "
        "created, updated)"
        "  SELECT ?3, id, 'waiting', ?4, ?5, ?6, ?7, " SQL_NOW ", " SQL_NOW
        " FROM templates WHERE name = ?2"
        "  RETURNING template;"
        "COMMIT";
    AUTO(freep) char *new_template_id = records_new_template_id();
    char id[UUID_SIZE];
    random_uuid(id);
    AUTO(freep) char *wanted_tags = memory_check(json_dumps(tags, JSON_COMPACT));
    AUTO(freep) char *cpu_count = text_format("%d", record->cpu_count);
    AUTO(freep) char *memory_mb = text_format("%d", record->memory_mb);
    AUTO(list_free) struct list template_id = {0};
    if (!database_run(store->database, sql,
                      SQL_VALUES(new_template_id, record->name, id, owner_name(store), wanted_tags,
                                 cpu_count, memory_mb),
                      &template_id, err))
        return false;
    record->id = text_copy(id);
    record->template_id = text_copy(template_id.items[0]);
    return true;
}

bool records_read_build(struct store *store, const char *id, struct build_record *record,
                        struct error *err)
{
    static const char sql[] =
        "SELECT template, name, cpu_count, memory_mb, layer, config, status, failure, failed_step,"
        "  description"
        " FROM builds JOIN templates ON templates.id = template WHERE builds.id = ?1";
    AUTO(list_free) struct list row = {0};
    if (!database_run(store->database, sql, SQL_VALUES(id), &row, err))
        return false;
    if (row.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no build %.200s", id);
    *record = (struct build_record){
        .id = text_copy(id),
        .template_id = text_copy(row.items[0]),
        .name = text_copy(row.items[1]),
        .cpu_count = (int)strtol(row.items[2], NULL, 10),
        .memory_mb = (int)strtol(row.items[3], NULL, 10),
        .layer_id = text_copy(row.items[4]),
        .config = text_copy(row.items[5]),
        .status = text_copy(row.items[6]),
        .failure = text_copy(row.items[7]),
        .failed_step = text_copy(row.items[8]),
        .description = text_copy(row.items[9]),
    };
    return true;
}

bool records_start_build(struct store *store, const char *id, struct error *err)
{
    static const char sql[] =
        "UPDATE builds SET status = 'building', owner = ?2, updated = " SQL_NOW
        " WHERE id = ?1 AND status = 'waiting'";
    if (!database_run(store->database, sql, SQL_VALUES(id, owner_name(store)), NULL, err))
        return false;
    if (sqlite3_changes(store->database) == 0)
        return error_set(err, ERROR_CONFLICT, "the build %s has been started already", id);
    return true;
}

bool records_finish_build(struct store *store, const char *id, const struct layer *layer,
                          const json_t *config, struct error *err)
{
    static const char sql[] =
        "BEGIN IMMEDIATE;"
        "UPDATE builds SET status = 'ready', layer = ?2, config = ?3, updated = " SQL_NOW
        " WHERE id = ?1;"
        "INSERT OR REPLACE INTO tags SELECT template, value, ?1, " SQL_NOW
        "  FROM builds, json_each(wanted_tags) WHERE builds.id = ?1 AND NOT EXISTS ("
        "    SELECT * FROM tags JOIN builds AS later ON later.id = tags.build"
        "    WHERE later.template = builds.template AND tag = value AND later.rowid > "
        "builds.rowid);"
        "COMMIT";
    AUTO(freep) char *text = memory_check(json_dumps(config, JSON_COMPACT));
    return database_run(store->database, sql, SQL_VALUES(id, layer_id(layer), text), NULL, err);
}

bool records_fail_build(struct store *store, const char *id, const char *message, const char *step,
                        struct error *err)
{
    static const char sql[] =
        "UPDATE builds SET status = 'error', failure = ?2, failed_step = ?3, updated = " SQL_NOW
        " WHERE id = ?1";
    return database_run(store->database, sql, SQL_VALUES(id, message, step), NULL, err);
}

bool records_is_tagged(struct store *store, const char *build_id)
{
    AUTO(list_free) struct list tags = {0};
    struct error ignored;
    return !database_run(store->database, "SELECT tag FROM tags WHERE build = ?1",
                         SQL_VALUES(build_id), &tags, &ignored) ||
           tags.count > 0;
}

/* Templates and tags. */

bool records_assign_tags(struct store *store, const char *build_id, const json_t *tags,
                         struct error *err)
{
    static const char sql[] = "INSERT OR REPLACE INTO tags SELECT template, value, ?1, " SQL_NOW
                              " FROM builds, json_each(?2) WHERE builds.id = ?1";
    AUTO(freep) char *text = memory_check(json_dumps(tags, JSON_COMPACT));
    return database_run(store->database, sql, SQL_VALUES(build_id, text), NULL, err);
}

bool records_remove_tags(struct store *store, const char *template_id, const json_t *tags,
                         struct error *err)
{
    static const char sql[] =
        "DELETE FROM tags WHERE template = ?1 AND tag IN (SELECT value FROM json_each(?2))";
    AUTO(freep) char *text = memory_check(json_dumps(tags, JSON_COMPACT));
    return database_run(store->database, sql, SQL_VALUES(template_id, text), NULL, err);
}

bool records_delete_template(struct store *store, const char *id, struct error *err)
{
    return database_run(store->database, "DELETE FROM templates WHERE id = ?1", SQL_VALUES(id),
                        NULL, err);
}

void records_count_spawn(struct store *store, const char *template_id)
{
    static const char sql[] =
        "UPDATE templates SET spawn_count = spawn_count + 1, last_spawned = " SQL_NOW
        " WHERE id = ?1";
    struct error err;
    if (!database_run(store->database, sql, SQL_VALUES(template_id), NULL, &err))
        log_line("%s", err.text);
}

/* The cache of steps. */

bool records_find_cached_step(struct store *store, const char *key, struct layer *layer)
{
    AUTO(list_free) struct list ids = {0};
    struct error ignored;
    return database_run(store->database, "SELECT layer FROM cached_steps WHERE key = ?1",
                        SQL_VALUES(key), &ids, &ignored) &&
           ids.count > 0 && layer_acquire(store, ids.items[0], layer, &ignored);
}

bool records_cache_step(struct store *store, const char *key, const char *template_id,
                        const struct layer *layer, struct error *err)
{
    static const char sql[] = "BEGIN IMMEDIATE;"
                              "UPDATE cached_steps SET layer = ?3 WHERE key = ?1 AND layer != ?3;"
                              "INSERT OR IGNORE INTO cached_steps VALUES (?1, ?2, ?3);"
                              "COMMIT";
    return database_run(store->database, sql, SQL_VALUES(key, template_id, layer_id(layer)), NULL,
                        err);
}
