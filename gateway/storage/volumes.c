#include "gateway/storage/volumes.h"

#include "gateway/storage/file_error.h"
#include "protocol/random.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

enum {
    MAX_NAME_SIZE = 128
};

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* Opening. */

/* `condition` is SQL that selects the volume, with ?2 for `value`. */
static bool open_where(struct store *store, const char *condition, const char *value,
                       struct volume *volume, struct error *err)
{
    AUTO(freep)
    char *sql =
        text_format("SELECT id, name, token FROM volumes WHERE owner = ?1 AND %s", condition);
    AUTO(list_free) struct list row = {0};
    if (store != NULL &&
        !database_run(store->database, sql, SQL_VALUES(store->owner, value), &row, err))
        return false;
    if (row.count == 0)
        return error_set(err, ERROR_NOT_FOUND, "there is no volume %.200s", value);
    AUTO(freep) char *path = system_absolute_path(row.items[0], store->volumes_directory);
    int lock_fd = store_lock_directory(path, LOCK_SH | LOCK_NB);
    if (lock_fd < 0)
        return file_error(err, "cannot open the volume %s", row.items[1]);
    *volume = (struct volume){
        .id = text_copy(row.items[0]),
        .name = text_copy(row.items[1]),
        .token = text_copy(row.items[2]),
        .root = system_absolute_path("root", path),
        .lock_fd = lock_fd,
    };
    return true;
}

bool volume_open(struct store *store, const char *id, struct volume *volume, struct error *err)
{
    return open_where(store, "id = ?2", id, volume, err);
}

bool volume_open_by_name(struct store *store, const char *name, struct volume *volume,
                         struct error *err)
{
    return open_where(store, "name = ?2", name, volume, err);
}

void volume_close(struct volume *volume)
{
    if (volume->id != NULL)
        close(volume->lock_fd);
    free(volume->id);
    free(volume->name);
    free(volume->token);
    free(volume->root);
    *volume = (struct volume){0};
}

/* Creating. */

static bool check_new_name(struct store *store, const char *name, struct error *err)
{
    size_t size = strlen(name);
    if (size == 0 || size > MAX_NAME_SIZE || strspn(name, NAME_CHARACTERS) != size)
        return error_set(err, ERROR_INVALID,
                         "\"%.200s\" is not a volume's name, which has up to %d of A-Z, a-z, 0-9, "
                         "\"_\" and \"-\"",
                         name, MAX_NAME_SIZE);
    AUTO(volume_close) struct volume other = {0};
    if (volume_open_by_name(store, name, &other, err))
        return error_set(err, ERROR_INVALID, "the volume %s exists already", name);
    return true;
}

static bool make_directories(const struct store *store, const char *path, struct error *err)
{
    AUTO(freep) char *root = system_absolute_path("root", path);
    if (mkdir(path, 0755) < 0 || mkdir(root, 0700) < 0 || chmod(root, 0777) < 0)
        return file_error(err, "cannot make a volume");
    const struct id_map map = store->id_map;
    if (map.kind == ID_MAP_OF_ROOT &&
        chown(root, map.first_uid + ID_MAP_USER_ID, map.first_gid + ID_MAP_USER_ID) < 0)
        return error_errno(err,
                           "in a container that lacks the user id %u, volumes need a gateway "
                           "that is not root",
                           map.first_uid + ID_MAP_USER_ID);
    return true;
}

/* If this process dies after the rename, volumes_collect removes the directory. */
bool volume_create(struct store *store, const char *name, struct volume *volume, struct error *err)
{
    AUTO(freep) char *scratch_path = store_scratch_path(store);
    if (!check_new_name(store, name, err) || !make_directories(store, scratch_path, err))
        return false;
    char id[UUID_SIZE];
    char token[RANDOM_KEY_SIZE];
    random_uuid(id);
    random_key(token);
    AUTO(freep) char *path = system_absolute_path(id, store->volumes_directory);
    AUTO(closep) int lock_fd = store_lock_directory(scratch_path, LOCK_SH);
    if (lock_fd < 0 || rename(scratch_path, path) < 0)
        return file_error(err, "cannot make a volume");
    if (!database_run(store->database,
                      "INSERT INTO volumes VALUES (?1, ?2, ?3, ?4, 0, NULL, " SQL_NOW ")",
                      SQL_VALUES(id, store->owner, name, token), NULL, err)) {
        store_discard(store, path);
        return false;
    }
    return volume_open(store, id, volume, err);
}

/* Removing. */

/* Linux gives up the shared lock even if it refuses the exclusive one. */
static bool lock_exclusively(const struct volume *volume)
{
    if (flock(volume->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    flock(volume->lock_fd, LOCK_SH | LOCK_NB);
    return false;
}

bool volume_is_unused(const struct volume *volume)
{
    return lock_exclusively(volume) && flock(volume->lock_fd, LOCK_SH | LOCK_NB) == 0;
}

bool volume_delete_record(struct store *store, struct volume *volume, struct error *err)
{
    static const char find_paused[] =
        "SELECT paused.id FROM paused, json_each(record, '$.spec.volume_mounts')"
        " WHERE instr(record, ?1) AND value ->> 'id' = ?1 LIMIT 1";
    AUTO(list_free) struct list paused = {0};
    if (!database_run(store->database, find_paused, SQL_VALUES(volume->id), &paused, err))
        return false;
    if (paused.count > 0)
        return error_set(err, ERROR_CONFLICT, "the sandbox %s mounts the volume %s; kill it first",
                         paused.items[0], volume->name);
    if (!lock_exclusively(volume))
        return error_set(err, ERROR_CONFLICT,
                         "the volume %s is in use, by a sandbox that mounts it or by a transfer",
                         volume->name);
    return database_run(store->database, "DELETE FROM volumes WHERE id = ?1",
                        SQL_VALUES(volume->id), NULL, err);
}

void volume_delete_files(struct store *store, const struct volume *volume)
{
    AUTO(freep) char *path = system_absolute_path(volume->id, store->volumes_directory);
    store_discard(store, path);
}

/* Checks each record again under the lock, as another process may just have made the volume. */
bool volumes_collect(struct store *store, struct error *err)
{
    AUTO(list_free) struct list ids = {0};
    if (!store_list_unrecorded(store, "volumes", &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO(freep) char *path = system_absolute_path(ids.items[i], store->volumes_directory);
        AUTO(closep) int lock_fd = store_lock_directory(path, LOCK_EX | LOCK_NB);
        AUTO(list_free) struct list recorded = {0};
        if (!database_run(store->database, "SELECT id FROM volumes WHERE id = ?1",
                          SQL_VALUES(ids.items[i]), &recorded, err))
            return false;
        if (lock_fd >= 0 && recorded.count == 0)
            store_discard(store, path);
    }
    return true;
}

/* Sizes. */

/* `assignments` is SQL, with ?2 for `number`. */
static void update(struct store *store, const char *id, const char *assignments, long long number)
{
    AUTO(freep) char *sql = text_format("UPDATE volumes SET %s WHERE id = ?1", assignments);
    AUTO(freep) char *digits = text_format("%lld", number);
    struct error err;
    if (!database_run(store->database, sql, SQL_VALUES(id, digits), NULL, &err))
        log_line("%s", err.text);
}

void volume_add_size(struct store *store, const char *id, long long change_bytes)
{
    update(store, id, "size_bytes = max(size_bytes + ?2, 0)", change_bytes);
}

void volume_mark_mounted(struct store *store, const char *id)
{
    update(store, id, "measured = coalesce(measured, unixepoch())", 0);
}

void volume_set_size(struct store *store, const char *id, long long size_bytes, bool is_final)
{
    update(store, id,
           is_final ? "size_bytes = ?2, measured = NULL"
                    : "size_bytes = ?2, measured = unixepoch()",
           size_bytes);
}

bool volume_open_stalest(struct store *store, struct volume *volume)
{
    struct error ignored;
    return open_where(store, "measured NOT NULL ORDER BY measured LIMIT 1", "", volume, &ignored);
}
