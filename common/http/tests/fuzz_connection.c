/* The server's side of a connection. The first byte says how the rest is split, and how it ends. */
#include "common/http/tests/loopback.h"
#include "support/tests/fuzzing.h"

static void fuzz(struct span input)
{
    if (input.size == 0)
        return;
    unsigned char choice = (unsigned char)input.data[0];
    struct span bytes = {input.data + 1, input.size - 1};
    AUTO(loopback_close) struct loopback loopback = loopback_open();
    loopback_send(&loopback, bytes, 1 + (size_t)(choice / 2) * (choice / 2));
    if (choice % 2 == 0) {
        shutdown(loopback.fd, SHUT_WR);
        for (size_t i = 0; i <= bytes.size && loopback.is_open; i++)
            loopback_run(&loopback);
        require(!loopback.is_open);
    }

    /* A reply to HEAD cannot be parsed without knowing that it is one. */
    AUTO(buffer_free) struct buffer summary = {0};
    if (memmem(bytes.data, bytes.size, "HEAD", 4) == NULL)
        require(loopback_summarize(&loopback, &summary));
}
