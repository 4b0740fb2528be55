#include "server/workspace/payload.h"

#include "support/memory.h"

#include <zlib.h>

enum {
    PIECE_SIZE = 256 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* adding 16 makes zlib expect the gzip format */
};

/*
 * Copies the next PIECE_SIZE bytes of the body, or what is left, into `scratch` and advances
 * `position`. Returns an empty span at the end. evhttp stores a body in chunks that are too small
 * to be worth a write call each.
 */
static struct span next_piece(struct evbuffer *body, struct evbuffer_ptr *position, char *scratch)
{
    ev_ssize_t size = evbuffer_copyout_from(body, position, scratch, PIECE_SIZE);
    if (size <= 0)
        return (struct span){scratch, 0};
    evbuffer_ptr_set(body, position, (size_t)size, EVBUFFER_PTR_ADD);
    return (struct span){scratch, (size_t)size};
}

static void inflater_end(z_stream *inflater)
{
    inflateEnd(inflater);
}

static bool read_gzip(struct evbuffer *body, struct evbuffer_ptr *position, char *scratch,
                      payload_sink *sink, void *arg, struct error *err)
{
    AUTO(freep) char *inflated = memory_check(malloc(PIECE_SIZE));
    AUTO(inflater_end) z_stream inflater = {0};
    if (inflateInit2(&inflater, GZIP_WINDOW_BITS) != Z_OK)
        memory_exhausted();
    int status = Z_OK;
    for (;;) {
        if (inflater.avail_in == 0) {
            inflater.avail_in = (uInt)next_piece(body, position, scratch).size;
            inflater.next_in = (Bytef *)scratch;
        }
        if (status == Z_STREAM_END && inflater.avail_in == 0)
            return true;
        if (status == Z_STREAM_END)
            inflateReset(&inflater); /* a gzip file may consist of several members */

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
    AUTO(freep) char *scratch = memory_check(malloc(PIECE_SIZE));
    struct evbuffer_ptr position;
    evbuffer_ptr_set(body, &position, 0, EVBUFFER_PTR_SET);
    if (is_gzip)
        return read_gzip(body, &position, scratch, sink, arg, err);
    for (;;) {
        struct span piece = next_piece(body, &position, scratch);
        if (piece.size == 0)
            return true;
        if (!sink(arg, piece, err))
            return false;
    }
}
