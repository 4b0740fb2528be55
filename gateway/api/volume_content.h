/*
 * The routes under /volumecontent, by which clients read and write a volume's files. They take the
 * volume's own token in place of the API key. storage/volume_call.h does the work.
 */
#pragma once

#include "gateway/api/control.h"

/* They must come before the control plane's routes. */
void volume_content_add_routes(struct http_server *server, struct control *control);
