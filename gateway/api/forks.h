/* POST /sandboxes/ID/fork: saves a sandbox's state once, and starts some copies from it. */
#pragma once

#include "common/http/server.h"

/* Takes a struct control. */
MUST_USE http_handler forks_create;
