#include "common/http/spool.h"

#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

static int open_unlinked(void)
{
    AUTO(freep) char *path = text_format("%s/cellrun-spool-XXXXXX", system_temporary_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

bool spool_has_room(const struct spool *spool, size_t size)
{
    uint64_t used = (uint64_t)(spool->back - spool->front);
    struct statvfs disk;
    if (used + size > SPOOL_MAX_SIZE || statvfs(system_temporary_directory(), &disk) < 0)
        return false;
    return used + size <= (disk.f_bavail * disk.f_frsize + used) / 4;
}

bool spool_add(struct spool *spool, struct span bytes, struct error *err)
{
    if (spool->fd < 0)
        spool->fd = open_unlinked();
    for (size_t done = 0; done < bytes.size;) {
        off_t at = spool->back + (off_t)done;
        ssize_t size =
            spool->fd < 0 ? -1 : pwrite(spool->fd, bytes.data + done, bytes.size - done, at);
        if (size < 0)
            return error_errno(err, "cannot keep output for a slow client in %s",
                               system_temporary_directory());
        done += (size_t)size;
    }
    spool->back += (off_t)bytes.size;
    return true;
}

bool spool_take(struct spool *spool, struct evbuffer *out, size_t most, struct error *err)
{
    size_t wanted = MIN(most, (size_t)(spool->back - spool->front));
    struct evbuffer_iovec room;
    if (evbuffer_reserve_space(out, (ev_ssize_t)wanted, &room, 1) != 1)
        memory_exhausted();
    ssize_t size = pread(spool->fd, room.iov_base, wanted, spool->front);
    if (size <= 0)
        return error_errno(err, "cannot read back a slow client's output");
    room.iov_len = (size_t)size;
    evbuffer_commit_space(out, &room, 1);

    spool->front += size;
    if (spool_is_empty(spool))
        spool_clear(spool);
    else
        fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, spool->front);
    return true;
}

void spool_clear(struct spool *spool)
{
    closep(&spool->fd);
    *spool = SPOOL_EMPTY;
}
