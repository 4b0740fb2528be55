#include "gateway/storage/sync.h"

#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>

static bool sync_path(const char *path, int (*call)(int fd), struct error *err)
{
    AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && call(fd) == 0)
        return true;
    return error_set(err, errno == ENOSPC ? ERROR_NO_SPACE : ERROR_SYSTEM,
                     "cannot write %s to the disk: %s", path, strerror(errno));
}

/* SQLite has no lock on its write-ahead log, so opening and closing that file does no harm. */
bool store_sync(const struct store *store, enum store_part part, struct error *err)
{
    if (part == STORE_FILES)
        return sync_path(store->directory, syncfs, err);
    AUTO(freep) char *log = system_absolute_path("records.db-wal", store->directory);
    const char *const paths[] = {store->layers_directory, store->volumes_directory, log,
                                 store->directory, store->state_dir};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (!sync_path(paths[i], fsync, err))
            return false;
    return true;
}

struct sync_work {
    struct work work;
    const struct store *store;
    enum store_part part;
    store_synced *synced;
    void *arg;
};

static bool run_sync(struct work *work, struct error *err)
{
    const struct sync_work *sync = CONTAINER_OF(work, struct sync_work, work);
    return store_sync(sync->store, sync->part, err);
}

static void on_synced(struct work *work, const struct error *err)
{
    AUTO(freep) struct sync_work *sync = CONTAINER_OF(work, struct sync_work, work);
    sync->synced(sync->arg, err);
}

void store_sync_on_worker(const struct store *store, struct worker_pool *workers,
                          enum store_part part, store_synced *synced, void *arg)
{
    struct sync_work *sync = NEW(struct sync_work);
    *sync = (struct sync_work){
        .work = {.run = run_sync, .done = on_synced},
        .store = store,
        .part = part,
        .synced = synced,
        .arg = arg,
    };
    worker_pool_submit(workers, &sync->work);
}
