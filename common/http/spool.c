#include "common/http/spool.h"

#include "support/memory.h"
#include "support/system.h"

#include <fcntl.h>
#include <sys/param.h>

static int open_unlinked(void)
{
    AUTO(freep) char *path = text_format("%s/cellrun-spool-XXXXXX", system_temporary_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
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
    return true;
}

void spool_clear(struct spool *spool)
{
    closep(&spool->fd);
    *spool = SPOOL_EMPTY;
}
