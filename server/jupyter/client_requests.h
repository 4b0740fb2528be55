/*
 * Handles the messages of Jupyter clients. A message for the shell channel becomes a job in the
 * context's queue, among the cells of other front ends, and reaches the kernel under the client's
 * own header.
 */
#pragma once

#include "server/jupyter/hub.h"

/*
 * Handles one WebSocket message. Fails if it is not a Jupyter message. One of an unknown kind is
 * ignored.
 */
MUST_USE bool client_requests_receive(struct hub *hub, client_number client, struct span frame,
                                      bool is_text, bool is_v1, struct error *err);

/*
 * Call it when a client's socket has closed. If the client's cell is waiting for input, it gets end
 * of file, so that it does not hold up the context for ever.
 */
void client_requests_end_prompt(struct hub *hub, client_number client);
