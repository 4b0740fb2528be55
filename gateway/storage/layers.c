#include "gateway/storage/layers.h"

#include "gateway/storage/file_error.h"
#include "protocol/random.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

enum {
    ID_DIGITS = 12 /* few, because a whole stack must fit in the 4 KiB of a mount's options */
};

void layer_release(struct layer *layer)
{
    if (layer->stack.count > 0)
        close(layer->lock_fd);
    list_free(&layer->stack);
    *layer = (struct layer){0};
}

bool layer_acquire(struct store *store, const char *id, struct layer *layer, struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(id, store->layers_directory);
    AUTO(closep) int lock_fd = store_lock_directory(path, LOCK_SH);
    if (lock_fd < 0 && errno != ENOENT)
        return error_errno(err, "cannot lock %s", path);
    AUTO(list_free) struct list stack = {0};
    if (!database_run(store->database,
                      "WITH RECURSIVE stack(id, parent, depth) AS ("
                      "  SELECT id, parent, 0 FROM layers WHERE id = ?1 UNION ALL"
                      "  SELECT layers.id, layers.parent, depth + 1"
                      "  FROM layers JOIN stack ON layers.id = stack.parent)"
                      "SELECT id FROM stack ORDER BY depth",
                      SQL_VALUES(id), &stack, err))
        return false;
    if (lock_fd < 0 || stack.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "the layer %s has been removed", path);
    layer_release(layer);
    list_add_all(&layer->stack, &stack);
    layer->lock_fd = take_fd(&lock_fd);
    return true;
}

/*
 * If this process dies after the rename, layers_collect removes the directory that has no record.
 */
bool layer_add(struct store *store, const char *directory, const char *parent_id,
               long long size_bytes, struct layer *layer, struct error *err)
{
    char id[RANDOM_KEY_SIZE];
    random_key(id);
    id[ID_DIGITS] = '\0';
    AUTO(freep) char *path = system_absolute_path(id, store->layers_directory);
    AUTO(closep) int lock_fd = store_lock_directory(directory, LOCK_SH);
    if (lock_fd < 0 || rename(directory, path) < 0)
        return file_error(err, "cannot make %s", path);
    AUTO(freep) char *size = text_format("%lld", size_bytes);
    if (!database_run(store->database, "INSERT INTO layers VALUES (?1, ?2, ?3)",
                      SQL_VALUES(id, parent_id, size), NULL, err)) {
        store_discard(store, path);
        return false;
    }
    return layer_acquire(store, id, layer, err);
}

long long layer_size_bytes(struct store *store, const char *id)
{
    AUTO(list_free) struct list size = {0};
    struct error ignored;
    if (!database_run(store->database, "SELECT size_bytes FROM layers WHERE id = ?1",
                      SQL_VALUES(id), &size, &ignored) ||
        size.count == 0)
        return 0;
    return strtoll(size.items[0], NULL, 10);
}

/* Collecting. */

#define IS_UNNEEDED                                                                                \
    "NOT EXISTS (SELECT * FROM layers AS child WHERE child.parent = layers.id)"                    \
    " AND NOT EXISTS (SELECT * FROM images WHERE layer = layers.id)"                               \
    " AND NOT EXISTS (SELECT * FROM builds WHERE layer = layers.id)"                               \
    " AND NOT EXISTS (SELECT * FROM cached_steps WHERE layer = layers.id)"                         \
    " AND NOT EXISTS (SELECT * FROM paused WHERE layer = layers.id)"

/*
 * Removes the layer `first_id` and then its ancestors, up to one that is locked or needed. Adds
 * their number to *count.
 */
static bool collect_chain(struct store *store, const char *first_id, size_t *count,
                          struct error *err)
{
    static const char sql[] = "SELECT count(*), max(parent) FROM layers WHERE id = ?1;"
                              "DELETE FROM layers WHERE id = ?1 AND " IS_UNNEEDED;
    AUTO(freep) char *id = text_copy(first_id);
    while (id[0] != '\0') {
        AUTO(freep) char *path = system_absolute_path(id, store->layers_directory);
        AUTO(closep) int lock_fd = store_lock_directory(path, LOCK_EX | LOCK_NB);
        if (lock_fd < 0 && errno != ENOENT)
            return true;
        AUTO(list_free) struct list row = {0};
        if (!database_run(store->database, sql, SQL_VALUES(id), &row, err))
            return false;
        bool had_record = strcmp(row.items[0], "0") != 0;
        if (had_record && sqlite3_changes(store->database) == 0)
            return true;
        store_discard(store, path);
        ++*count;
        text_replace(&id, row.items[1]);
    }
    return true;
}

static void collect(struct store *store, const char *id)
{
    struct error err;
    if (!collect_chain(store, id, &(size_t){0}, &err))
        log_line("%s", err.text);
}

void layer_release_and_collect(struct store *store, struct layer *layer)
{
    if (layer->stack.count == 0)
        return;
    AUTO(freep) char *id = text_copy(layer_id(layer));
    layer_release(layer);
    collect(store, id);
}

bool layers_collect(struct store *store, size_t *count, struct error *err)
{
    AUTO(list_free) struct list ids = {0};
    if (!database_run(store->database, "SELECT id FROM layers WHERE " IS_UNNEEDED, NULL, &ids,
                      err) ||
        !store_list_unrecorded(store, "layers", &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++)
        if (!collect_chain(store, ids.items[i], count, err))
            return false;
    return true;
}
