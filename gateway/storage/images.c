#include "gateway/storage/images.h"

#include "protocol/document.h"
#include "support/memory.h"
#include "support/system.h"

#include <ctype.h>
#include <sys/stat.h>
#include <time.h>

enum {
    MAX_NAME_SIZE = 400,
    UPLOAD_LIFETIME_S = 3600, /* a younger one may belong to a build that has not started yet */
};

/* Names. */

static bool is_reference(const char *name)
{
    for (const char *at = name; *at != '\0'; at++)
        if (!isalnum((unsigned char)*at) && strchr("._-/:@", *at) == NULL)
            return false;
    return isalnum((unsigned char)name[0]) && strlen(name) <= MAX_NAME_SIZE &&
           strstr(name, ":/") == NULL && strstr(name, ":.") == NULL && strstr(name, "..") == NULL;
}

bool image_parse_name(const char *typed, char **name, struct error *err)
{
    static const char scheme[] = "docker://";
    static const char default_tag[] = ":latest";
    struct span text = span_trim(span_of(typed));
    size_t skipped = strncasecmp(text.data, scheme, strlen(scheme)) == 0 ? strlen(scheme) : 0;
    *name = memory_check(strndup(text.data + skipped, text.size - skipped));
    if (!is_reference(*name))
        return error_set(err, ERROR_INVALID,
                         "\"%.200s\" is not an image's name or a registry reference, such as "
                         "debian:12 or ghcr.io/team/app",
                         typed);
    char *colon = strrchr(*name, ':');
    if (colon != NULL && strcasecmp(colon, default_tag) == 0)
        *colon = '\0';
    return true;
}

char *image_registry(const char *name)
{
    AUTO(freep) char *first = memory_check(strndup(name, strcspn(name, "/")));
    bool is_host = strchr(name, '/') != NULL &&
                   (strpbrk(first, ".:") != NULL || strcasecmp(first, "localhost") == 0);
    return text_normalize(is_host ? first : "docker.io");
}

/* Records. */

static bool refuse_unknown(const struct store *store, const char *name, struct error *err)
{
    return error_set(
        err, ERROR_NOT_FOUND,
        "there is no image %s in the state directory %s (--state-dir); see `cellrun images --help`",
        name, store->state_dir);
}

bool image_find(struct store *store, const char *name, struct image *image, struct error *err)
{
    AUTO(list_free) struct list row = {0};
    if (!database_run(store->database,
                      "SELECT layer, config, is_pulled FROM images WHERE name = ?1",
                      SQL_VALUES(name), &row, err))
        return false;
    if (row.count == 0)
        return refuse_unknown(store, name, err);
    image->is_pulled = strcmp(row.items[2], "1") == 0;
    return document_parse(span_of(row.items[1]), &image->config, err) &&
           layer_acquire(store, row.items[0], &image->layer, err);
}

bool image_save(struct store *store, const char *name, const struct image *image,
                long long size_bytes, struct error *err)
{
    AUTO(freep) char *config = memory_check(json_dumps(image->config, JSON_COMPACT));
    AUTO(freep) char *size = text_format("%lld", size_bytes);
    return database_run(
        store->database, "INSERT OR REPLACE INTO images VALUES (?1, ?2, ?3, ?4, ?5, " SQL_NOW ")",
        SQL_VALUES(name, layer_id(&image->layer), config, image->is_pulled ? "1" : "0", size), NULL,
        err);
}

bool image_remove(struct store *store, const char *name, struct error *err)
{
    if (!database_run(store->database, "DELETE FROM images WHERE name = ?1", SQL_VALUES(name), NULL,
                      err))
        return false;
    if (sqlite3_changes(store->database) == 0)
        return refuse_unknown(store, name, err);
    return true;
}

void image_free(struct image *image)
{
    layer_release(&image->layer);
    json_decref(image->config);
    *image = (struct image){0};
}

bool images_list(struct store *store, struct list *columns, struct error *err)
{
    return database_run(store->database,
                        "SELECT name, (size_bytes + 999999) / 1000000,"
                        "  strftime('%Y-%m-%d %H:%M', created, 'localtime')"
                        "FROM images ORDER BY name",
                        NULL, columns, err);
}

/* Pruning. */

static void remove_old_uploads(const struct store *store)
{
    AUTO(list_free) struct list names = {0};
    store_list_directory(store->uploads_directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO(freep) char *path = system_absolute_path(names.items[i], store->uploads_directory);
        struct stat info;
        if (stat(path, &info) == 0 && time(NULL) - info.st_mtime > UPLOAD_LIFETIME_S)
            unlink(path);
    }
}

bool images_prune(struct store *store, size_t *layer_count, struct error *err)
{
    static const char sql[] =
        "BEGIN IMMEDIATE;"
        "DELETE FROM builds WHERE status IN ('ready', 'error')"
        "  AND id NOT IN (SELECT build FROM tags);"
        "DELETE FROM templates WHERE id NOT IN (SELECT template FROM builds);"
        "WITH RECURSIVE needed(id) AS ("
        "  SELECT layer FROM builds WHERE layer NOT NULL UNION"
        "  SELECT parent FROM layers JOIN needed USING (id) WHERE parent NOT NULL)"
        "DELETE FROM cached_steps WHERE layer NOT IN needed;"
        "COMMIT";
    *layer_count = 0;
    remove_old_uploads(store);
    return database_run(store->database, sql, NULL, NULL, err) &&
           layers_collect(store, layer_count, err);
}
