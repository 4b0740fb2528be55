/*
 * The control plane's handlers for snapshots. Each takes a struct control. A snapshot is a
 * template, so template_routes.h deletes it, and the create call starts sandboxes from it.
 */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler snapshots_create;
MUST_USE http_handler snapshots_list;
