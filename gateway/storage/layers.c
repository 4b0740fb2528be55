#include "gateway/storage/layers.h"

#include "protocol/random.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

enum {
    ID_DIGITS = 12 /* few, because a whole stack must fit in the 4 KiB of a mount's options */
};

/* Returns a descriptor that holds the lock, or -1 with errno set. */
static int lock_directory(const char *path, int operation)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, operation) == 0 ? take_fd(&fd) : -1;
}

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
    AUTO(closep) int lock_fd = lock_directory(path, LOCK_SH);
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
               struct layer *layer, struct error *err)
{
    char id[RANDOM_KEY_SIZE];
    random_key(id);
    id[ID_DIGITS] = '\0';
    AUTO(freep) char *path = system_absolute_path(id, store->layers_directory);
    AUTO(closep) int lock_fd = lock_directory(directory, LOCK_SH);
    if (lock_fd < 0 || rename(directory, path) < 0 || fsync(lock_fd) < 0)
        return error_errno(err, "cannot make %s", path);
    if (!database_run(store->database, "INSERT INTO layers VALUES (?1, ?2)",
                      SQL_VALUES(id, parent_id), NULL, err))
        return false;
    return layer_acquire(store, id, layer, err);
}

/* Removes the layer if nothing needs it, and then adds 1 to *count. */
static bool collect_layer(struct store *store, const char *id, size_t *count, struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(id, store->layers_directory);
    AUTO(closep) int lock_fd = lock_directory(path, LOCK_EX | LOCK_NB);
    if (lock_fd < 0)
        return true;
    AUTO(list_free) struct list kept = {0};
    if (!database_run(store->database,
                      "DELETE FROM layers WHERE id = ?1"
                      "  AND NOT EXISTS (SELECT * FROM layers WHERE parent = ?1)"
                      "  AND NOT EXISTS (SELECT * FROM images WHERE layer = ?1)"
                      "  AND NOT EXISTS (SELECT * FROM builds WHERE layer = ?1)"
                      "  AND NOT EXISTS (SELECT * FROM cached_steps WHERE layer = ?1);"
                      "SELECT id FROM layers WHERE id = ?1",
                      SQL_VALUES(id), &kept, err))
        return false;
    if (kept.count == 0) {
        store_discard(store, path);
        ++*count;
    }
    return true;
}

bool layers_collect(struct store *store, size_t *count, struct error *err)
{
    /* The newest come first, so a layer comes before its parent. Then come those with no record. */
    AUTO(list_free) struct list ids = {0};
    if (!database_run(store->database, "SELECT id FROM layers ORDER BY rowid DESC", NULL, &ids,
                      err))
        return false;
    AUTO(list_free) struct list unrecorded = {0};
    store_list_directory(store->layers_directory, &unrecorded);
    for (size_t i = 0; i < ids.count; i++)
        list_remove(&unrecorded, ids.items[i]);
    list_add_all(&ids, &unrecorded);

    for (size_t i = 0; i < ids.count; i++)
        if (!collect_layer(store, ids.items[i], count, err))
            return false;
    return true;
}
