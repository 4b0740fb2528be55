#include "gateway/storage/store.h"

#include "common/process/spawn.h"
#include "gateway/storage/state_dir.h"
#include "protocol/emit.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* A `config` is a JSON object, which templates/image_template.h describes. */
static const char format_1[] =
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);"
    "CREATE TABLE layers (id TEXT PRIMARY KEY, parent TEXT REFERENCES layers);"
    "CREATE TABLE images (name TEXT PRIMARY KEY COLLATE NOCASE,"
    "  layer TEXT NOT NULL REFERENCES layers, config TEXT NOT NULL, is_pulled INTEGER NOT NULL,"
    "  size_bytes INTEGER NOT NULL, created TEXT NOT NULL);"
    "CREATE TABLE templates (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, created TEXT NOT NULL,"
    "  spawn_count INTEGER NOT NULL DEFAULT 0, last_spawned TEXT);"
    /* `owner` is the scratch directory's name of the gateway that runs the build. */
    "CREATE TABLE builds (id TEXT PRIMARY KEY,"
    "  template TEXT NOT NULL REFERENCES templates ON DELETE CASCADE, status TEXT NOT NULL,"
    "  owner TEXT NOT NULL, wanted_tags TEXT NOT NULL, cpu_count INTEGER NOT NULL,"
    "  memory_mb INTEGER NOT NULL, layer TEXT REFERENCES layers, config TEXT, failure TEXT,"
    "  failed_step TEXT, created TEXT NOT NULL, updated TEXT NOT NULL);"
    "CREATE TABLE build_logs (build TEXT NOT NULL REFERENCES builds ON DELETE CASCADE,"
    "  number INTEGER NOT NULL, time TEXT NOT NULL, level TEXT NOT NULL, message TEXT NOT NULL,"
    "  PRIMARY KEY (build, number));"
    "CREATE TABLE tags (template TEXT NOT NULL REFERENCES templates ON DELETE CASCADE,"
    "  tag TEXT NOT NULL, build TEXT NOT NULL REFERENCES builds ON DELETE CASCADE,"
    "  created TEXT NOT NULL, PRIMARY KEY (template, tag));"
    /* Each template that has used a cached step has a row for it, and so keeps its layer. */
    "CREATE TABLE cached_steps (key TEXT NOT NULL,"
    "  template TEXT NOT NULL REFERENCES templates ON DELETE CASCADE,"
    "  layer TEXT NOT NULL REFERENCES layers, PRIMARY KEY (key, template));";

/*
 * An `owner` of a paused sandbox or a volume is "" if the thing is lasting. Otherwise it is the
 * name of a gateway's scratch directory, and the thing ends with that gateway.
 */
static const char format_2[] =
    /* Only the layers of saved sandboxes have a size, which counts towards the store's limit. */
    "ALTER TABLE layers ADD COLUMN size_bytes INTEGER NOT NULL DEFAULT 0;"
    /* A snapshot is a build with these two. pausing/origins.h explains a `description`. */
    "ALTER TABLE builds ADD COLUMN sandbox TEXT;"
    "ALTER TABLE builds ADD COLUMN description TEXT;"
    /* sandboxes/record.c writes `record`. A resumed sandbox keeps its row until it ends. */
    "CREATE TABLE paused (id TEXT PRIMARY KEY, owner TEXT NOT NULL,"
    "  layer TEXT NOT NULL REFERENCES layers, is_resumed INTEGER NOT NULL, record TEXT NOT NULL,"
    "  description TEXT NOT NULL);"
    /* `measured` is the Unix time at which the size was last known, or NULL if it still is. */
    "CREATE TABLE volumes (id TEXT PRIMARY KEY, owner TEXT NOT NULL, name TEXT NOT NULL,"
    "  token TEXT NOT NULL, size_bytes INTEGER NOT NULL, measured INTEGER, created TEXT NOT NULL,"
    "  UNIQUE (owner, name));"
    "CREATE INDEX layers_by_parent ON layers (parent);"
    "CREATE INDEX builds_by_layer ON builds (layer);"
    "CREATE INDEX cached_steps_by_layer ON cached_steps (layer);"
    "CREATE INDEX paused_by_layer ON paused (layer);";

/* A secret has an `owner` as a volume does. secrets.c writes `encrypted_value`. */
static const char format_3[] =
    "CREATE TABLE secrets (id TEXT PRIMARY KEY, owner TEXT NOT NULL, name TEXT NOT NULL,"
    "  placeholder TEXT NOT NULL, version INTEGER NOT NULL, metadata TEXT NOT NULL,"
    "  encrypted_value TEXT NOT NULL, created TEXT NOT NULL, updated TEXT NOT NULL,"
    "  UNIQUE (owner, name), UNIQUE (owner, placeholder));";

/* Each turns the format before it into its own. A format's version is its place here, from 1. */
static const char *const migrations[] = {format_1, format_2, format_3};

/* Scratch directories. */

void store_list_directory(const char *path, struct list *names)
{
    DIR *directory = opendir(path);
    if (directory == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (entry->d_name[0] != '.')
            LIST_ADD(names, entry->d_name);
    closedir(directory);
}

int store_lock_directory(const char *path, int operation)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && flock(fd, operation) == 0 ? take_fd(&fd) : -1;
}

bool store_list_unrecorded(struct store *store, const char *table, struct list *names,
                           struct error *err)
{
    AUTO(freep) char *path = system_absolute_path(table, store->directory);
    AUTO(list_free) struct list present = {0};
    store_list_directory(path, &present);
    AUTO(buffer_free) struct buffer json = {0};
    emit_begin_array(&json);
    for (size_t i = 0; i < present.count; i++) {
        emit_item(&json);
        emit_string(&json, span_of(present.items[i]));
    }
    emit_end_array(&json);
    AUTO(freep)
    char *sql = text_format(
        "SELECT value FROM json_each(?1) WHERE value NOT IN (SELECT id FROM %s)", table);
    return database_run(store->database, sql, SQL_VALUES(buffer_text(&json)), names, err);
}

char *store_scratch_path(struct store *store)
{
    return text_format("%s/%lu", store->scratch_directory, ++store->name_count);
}

static bool start_storage_program(const char *action, const char *path, pid_t *pid,
                                  struct error *err)
{
    AUTO(list_free) struct list argv = {0};
    list_add(&argv, system_beside_executable(STORAGE_PROGRAM));
    LIST_ADD(&argv, action, path);
    AUTO(closep) int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct spawn_plan plan = {
        .argv = argv.items,
        .cwd = "/",
        .variables = &(struct list){0},
        .output_fd = null_fd,
        .error_fd = STDERR_FILENO,
        .outlives_parent = strcmp(action, "remove-when-unlocked") == 0,
    };
    return spawn(&plan, pid, err);
}

void store_discard(struct store *store, const char *path)
{
    AUTO(freep) char *discarded = store_scratch_path(store);
    pid_t pid;
    struct error err;
    if (rename(path, discarded) == 0 && !start_storage_program("remove", discarded, &pid, &err))
        log_line("%s", err.text);
}

static bool make_scratch_directory(struct store *store, const char *parent, struct error *err)
{
    store->scratch_directory = text_format("%s/XXXXXX", parent);
    if (mkdtemp(store->scratch_directory) == NULL)
        return error_errno(err, "cannot make a directory in %s", parent);
    store->scratch_fd = open(store->scratch_directory, O_RDONLY | O_CLOEXEC);
    if (store->scratch_fd < 0 || flock(store->scratch_fd, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", store->scratch_directory);
    return start_storage_program("remove-when-unlocked", store->scratch_directory, &store->cleaner,
                                 err);
}

/* Also fails the builds of processes that have died, and forgets their temporary things. */
static bool remove_stale_scratch_directories(struct store *store, const char *parent,
                                             struct error *err)
{
    AUTO(list_free) struct list names = {0};
    store_list_directory(parent, &names);
    AUTO(buffer_free) struct buffer living = {0};
    for (size_t i = 0; i < names.count; i++) {
        AUTO(freep) char *path = system_absolute_path(names.items[i], parent);
        AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0)
            buffer_printf(&living, "%s/", names.items[i]);
        else
            store_discard(store, path);
    }
    return database_run(store->database,
                        "UPDATE builds SET status = 'error', updated = " SQL_NOW ","
                        "  failure = 'the gateway stopped during the build'"
                        "WHERE status IN ('waiting', 'building') AND instr(?1, owner || '/') = 0;"
                        "DELETE FROM paused WHERE owner != '' AND instr(?1, owner || '/') = 0;"
                        "DELETE FROM secrets WHERE owner != '' AND instr(?1, owner || '/') = 0;"
                        "DELETE FROM volumes WHERE owner != '' AND instr(?1, owner || '/') = 0",
                        SQL_VALUES(buffer_text(&living)), NULL, err);
}

/* The records. */

static bool open_records(struct store *store, const char *path, struct error *err)
{
    AUTO(list_free) struct list version = {0};
    if (!database_open(path, &store->database, err) ||
        !database_run(store->database, "PRAGMA user_version", NULL, &version, err))
        return error_wrap(err, "%s", path);
    size_t present = strtoul(version.items[0], NULL, 10);
    if (present > COUNT_OF(migrations))
        return error_set(err, ERROR_INVALID,
                         "%s has the format version %s, and this release reads only up to %zu; use "
                         "a later release, or another --state-dir",
                         path, version.items[0], COUNT_OF(migrations));
    static const char settings[] =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON";
    if (!database_run(store->database, settings, NULL, NULL, err))
        return false;
    for (; present < COUNT_OF(migrations); present++) {
        AUTO(freep)
        char *sql = text_format("BEGIN IMMEDIATE; %s PRAGMA user_version = %zu; COMMIT",
                                migrations[present], present + 1);
        if (!database_run(store->database, sql, NULL, NULL, err))
            return false;
    }
    return true;
}

/* A store that was made with a single id has only root's files, so it can adopt a new id range. */
static bool check_ids(struct store *store, struct error *err)
{
    AUTO(freep) char *ids = text_format("%u:%u", store->id_map.first_uid, store->id_map.first_gid);
    AUTO(list_free) struct list stored = {0};
    if (!database_run(store->database,
                      "DELETE FROM settings WHERE name = 'first_ids' AND value != ?1"
                      "  AND (value = '0:0' OR NOT EXISTS (SELECT * FROM layers));"
                      "INSERT OR IGNORE INTO settings VALUES ('first_ids', ?1);"
                      "SELECT value FROM settings WHERE name = 'first_ids'",
                      SQL_VALUES(ids), &stored, err))
        return false;
    if (strcmp(stored.items[0], ids) != 0)
        return error_set(
            err, ERROR_INVALID,
            "the images in %s were stored with user and group ids starting at %s, which "
            "this account no longer has; restore /etc/subuid, /etc/subgid and "
            "newuidmap, or use another --state-dir",
            store->state_dir, stored.items[0]);
    return true;
}

/* Paused sandboxes and volumes. */

/* The lock belongs to the open file, and can be tested without being taken. */
static int open_holder_lock(const struct store *store)
{
    AUTO(freep) char *path = system_absolute_path("holder.lock", store->directory);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

bool store_hold(struct store *store)
{
    if (store->holder_fd < 0)
        store->holder_fd = open_holder_lock(store);
    return fcntl(store->holder_fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

bool store_has_holder(const struct store *store)
{
    AUTO(closep) int fd = open_holder_lock(store);
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void store_make_temporary(struct store *store)
{
    store->owner = basename(store->scratch_directory);
}

bool store_room_bytes(struct store *store, int max_mb, long long *room_bytes, struct error *err)
{
    static const char sql[] = "SELECT (SELECT coalesce(sum(size_bytes), 0) FROM layers)"
                              "  + (SELECT coalesce(sum(size_bytes), 0) FROM volumes)";
    AUTO(list_free) struct list used = {0};
    if (!database_run(store->database, sql, NULL, &used, err))
        return false;
    *room_bytes = ((long long)max_mb << 20) - strtoll(used.items[0], NULL, 10);
    return true;
}

/* Opening and closing. */

bool store_exists(const char *state_dir)
{
    if (state_dir == NULL)
        return false;
    AUTO(freep) char *path = system_absolute_path("images/records.db", state_dir);
    return access(path, F_OK) == 0;
}

static bool open_parts(struct store *store, struct error *err)
{
    AUTO(closep) int lock_fd = -1;
    if (!state_dir_lock(store->state_dir, "images", &lock_fd, err))
        return false;
    const char *directory = store->directory = system_absolute_path("images", store->state_dir);
    AUTO(freep) char *records = system_absolute_path("records.db", directory);
    AUTO(freep) char *scratch_parent = system_absolute_path("tmp", directory);
    store->layers_directory = system_absolute_path("layers", directory);
    store->uploads_directory = system_absolute_path("uploads", directory);
    store->volumes_directory = system_absolute_path("volumes", directory);

    /* Layers hold set-user-id programs, which no other account may reach. */
    if (chmod(directory, 0700) < 0)
        return error_errno(err, "cannot make %s private", directory);
    if (!open_records(store, records, err) || !check_ids(store, err))
        return false;
    const char *const paths[] = {scratch_parent, store->layers_directory, store->uploads_directory,
                                 store->volumes_directory};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (mkdir(paths[i], 0700) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make %s", paths[i]);
    if (!make_scratch_directory(store, scratch_parent, err))
        return false;
    return remove_stale_scratch_directories(store, scratch_parent, err);
}

bool store_open(const char *state_dir, struct store **out, struct error *err)
{
    if (state_dir == NULL)
        return error_set(err, ERROR_INVALID, "HOME is not set, so --state-dir is needed");
    *out = NEW(struct store);
    **out = (struct store){.id_map = id_map_of_host(),
                           .state_dir = text_copy(state_dir),
                           .owner = "",
                           .scratch_fd = -1,
                           .holder_fd = -1};
    if (open_parts(*out, err))
        return true;
    store_closep(out);
    return false;
}

static void close_store(struct store *store)
{
    sqlite3_close(store->database);
    closep(&store->holder_fd);
    closep(&store->scratch_fd);
    if (store->cleaner > 0)
        TEMP_FAILURE_RETRY(waitpid(store->cleaner, NULL, 0));
    free(store->state_dir);
    free(store->directory);
    free(store->volumes_directory);
    free(store->layers_directory);
    free(store->uploads_directory);
    free(store->scratch_directory);
    free(store);
}

void store_closep(struct store **store)
{
    if (*store != NULL)
        close_store(*store);
    *store = NULL;
}
