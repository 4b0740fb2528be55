/* The control plane's handlers for secrets. Each takes a struct control. No reply has a value. */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler secret_routes_create;
MUST_USE http_handler secret_routes_list;
MUST_USE http_handler secret_routes_info;
MUST_USE http_handler secret_routes_update;
MUST_USE http_handler secret_routes_delete;
