/* One direction of a tunnel: bytes go from one transport to another. Private to common/http. */
#pragma once

#include "common/http/bytes.h"
#include "common/http/transport.h"

/*
 * Moves what has arrived on `from` to the output of `to`, and pauses `from` while `to` is behind.
 * Call it whenever either has changed. Returns true once `from` has ended, and all of its bytes and
 * that end have been passed on.
 */
static inline bool relay_forward(struct transport *from, struct transport *to)
{
    /* A receiver that has gone may have sent a reply first, so the other direction carries on. */
    if (to->write_errno != 0) {
        evbuffer_drain(from->input, SIZE_MAX);
        transport_set_reading(from, true);
        return from->has_eof;
    }
    http_move_bytes(from->input, to->output, evbuffer_get_length(from->input));
    size_t unsent_size = evbuffer_get_length(to->output);
    transport_set_reading(from, unsent_size < HTTP_BUFFERED_BODY_SIZE);
    if (!from->has_eof || unsent_size > 0)
        return false;
    transport_end_output(to);
    return true;
}
