#include "server/workspace/payload.h"

#include "support/memory.h"

#include <zlib.h>

enum {
    PIECE_SIZE = 256 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

/* Gathers evhttp's small pieces into ones that are worth a system call. */
static struct span next_piece(struct evbuffer *body, struct evbuffer_ptr *at, char *room)
{
    ev_ssize_t size = evbuffer_copyout_from(body, at, room, PIECE_SIZE);
    if (size <= 0)
        return (struct span){room, 0};
    evbuffer_ptr_set(body, at, (size_t)size, EVBUFFER_PTR_ADD);
    return (struct span){room, (size_t)size};
}

static void inflater_end(z_stream *inflater)
{
    inflateEnd(inflater);
}

static bool read_inflated(struct evbuffer *body, struct evbuffer_ptr *at, char *room,
                          payload_sink *sink, void *arg, struct error *err)
{
    AUTO(freep) char *inflated = memory_check(malloc(PIECE_SIZE));
    AUTO(inflater_end) z_stream inflater = {0};
    if (inflateInit2(&inflater, GZIP_WINDOW_BITS) != Z_OK)
        memory_exhausted();
    for (int status = Z_OK;;) {
        if (inflater.avail_in == 0) {
            inflater.avail_in = (uInt)next_piece(body, at, room).size;
            inflater.next_in = (Bytef *)room;
        }
        if (status == Z_STREAM_END && inflater.avail_in == 0)
            return true;
        if (status == Z_STREAM_END)
            inflateReset(&inflater); /* gzip may have several members */

        inflater.next_out = (Bytef *)inflated;
        inflater.avail_out = PIECE_SIZE;
        status = inflate(&inflater, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END)
            return error_set(err, ERROR_INVALID, "the body is not valid gzip: %s",
                             inflater.msg != NULL ? inflater.msg : "it ends too soon");
        if (!sink(arg, (struct span){inflated, PIECE_SIZE - inflater.avail_out}, err))
            return false;
    }
}

bool payload_read(struct evbuffer *body, bool is_gzip, payload_sink *sink, void *arg,
                  struct error *err)
{
    AUTO(freep) char *room = memory_check(malloc(PIECE_SIZE));
    struct evbuffer_ptr at;
    evbuffer_ptr_set(body, &at, 0, EVBUFFER_PTR_SET);
    if (is_gzip)
        return read_inflated(body, &at, room, sink, arg, err);
    for (struct span piece; (piece = next_piece(body, &at, room)).size > 0;)
        if (!sink(arg, piece, err))
            return false;
    return true;
}
