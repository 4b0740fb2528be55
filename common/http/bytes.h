/* Moves received bytes between evbuffers. Private to common/http. */
#pragma once

#include <event2/buffer.h>

/*
 * Moves the first `size` bytes of `from` to the end of `to`. Many bytes are moved without a copy.
 * A few are copied, because their block of memory is at least 1 KiB: a peer that sends one byte at
 * a time would otherwise make a buffer take a thousand times its length.
 */
static inline void http_move_bytes(struct evbuffer *from, struct evbuffer *to, size_t size)
{
    enum {
        MIN_UNCOPIED_SIZE = 4096
    };
    if (size >= MIN_UNCOPIED_SIZE) {
        evbuffer_remove_buffer(from, to, size);
    } else if (size > 0) {
        evbuffer_add(to, evbuffer_pullup(from, (ev_ssize_t)size), size);
        evbuffer_drain(from, size);
    }
}
