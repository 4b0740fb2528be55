/*
 * The uploads of a build's COPY steps. The SDKs ask whether the store has an archive, and get a
 * signed URL to which they send it without their API key.
 */
#pragma once

#include "gateway/api/control.h"

/* Answers GET /templates/ID/files/HASH, for control.c. */
MUST_USE http_handler template_uploads_offer;

/* Adds the route of the signed URLs. It must come before the control plane's. */
void template_uploads_add_route(struct http_server *server, struct control *control);
