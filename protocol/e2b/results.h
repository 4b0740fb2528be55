/* Reads the `result` events of /execute, for the clients that can show only text and images. */
#pragma once

#include "support/buffer.h"

/*
 * Puts the plainest form of text that the event has in the empty `text`. IPython's stand-in for a
 * rich object, such as "<IPython.core.display.HTML object>", is used only if there is no other.
 */
void results_decode_text(struct span event, struct buffer *text);
