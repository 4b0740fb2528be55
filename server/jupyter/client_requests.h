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
 * Answers a prompt of this client's running cell with end of file, so that the cell does not hold
 * up the context for ever. Call it when the client's socket has closed.
 */
void client_requests_end_prompt(struct hub *hub, client_number client);
