/* The control plane's handlers that pause and resume sandboxes. Each takes a struct control. */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler pause_routes_pause;

/* Returns a sandbox's tokens. It resumes a paused sandbox, and can extend a running one's life. */
MUST_USE http_handler pause_routes_connect;

/* The same for older SDKs, which expect a 409 for a running sandbox. */
MUST_USE http_handler pause_routes_resume;

MUST_USE http_handler pause_routes_set_retention;
