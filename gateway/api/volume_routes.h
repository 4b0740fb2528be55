/*
 * The control plane's handlers that create, list and delete volumes. Each takes a struct control.
 */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler volume_routes_create;
MUST_USE http_handler volume_routes_list;
MUST_USE http_handler volume_routes_info;
MUST_USE http_handler volume_routes_delete;
