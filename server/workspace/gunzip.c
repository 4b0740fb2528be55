#include "server/workspace/gunzip.h"

#include "support/memory.h"

#include <zlib.h>

enum {
    OUTPUT_SIZE = 128 * 1024,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

struct gunzip {
    z_stream zlib;
    bool is_at_member_end;
    gunzip_sink *sink;
    void *arg;
    char output[OUTPUT_SIZE];
};

struct gunzip *gunzip_new(gunzip_sink *sink, void *arg)
{
    struct gunzip *gunzip = NEW(struct gunzip);
    gunzip->sink = sink;
    gunzip->arg = arg;
    if (inflateInit2(&gunzip->zlib, GZIP_WINDOW_BITS) != Z_OK)
        memory_exhausted();
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip == NULL)
        return;
    inflateEnd(&gunzip->zlib);
    free(gunzip);
}

bool gunzip_add(struct gunzip *gunzip, struct span compressed, struct error *err)
{
    z_stream *zlib = &gunzip->zlib;
    zlib->next_in = (Bytef *)compressed.data;
    zlib->avail_in = (uInt)compressed.size;

    /*
     * If `output` fills as the input runs out, zlib keeps the rest for the next call. In a whole
     * body there is a next call, because zlib reads the checksum only after that rest.
     */
    while (zlib->avail_in > 0) {
        if (gunzip->is_at_member_end)
            inflateReset(zlib); /* a gzip file may have several members */
        zlib->next_out = (Bytef *)gunzip->output;
        zlib->avail_out = OUTPUT_SIZE;
        int status = inflate(zlib, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END)
            return error_set(err, ERROR_INVALID, "the body is not valid gzip: %s",
                             zlib->msg != NULL ? zlib->msg : zError(status));
        gunzip->is_at_member_end = status == Z_STREAM_END;

        struct span bytes = {gunzip->output, OUTPUT_SIZE - zlib->avail_out};
        if (!gunzip->sink(gunzip->arg, bytes, err))
            return false;
    }
    return true;
}

bool gunzip_finish(const struct gunzip *gunzip, struct error *err)
{
    if (!gunzip->is_at_member_end)
        return error_set(err, ERROR_INVALID, "the body is not valid gzip: it ends too soon");
    return true;
}
