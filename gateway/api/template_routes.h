/*
 * The control plane's handlers for built templates. control.c has their routes, and gives them its
 * struct control.
 */
#pragma once

#include "common/http/server.h"

MUST_USE http_handler template_routes_add_build;
MUST_USE http_handler template_routes_start_build;
MUST_USE http_handler template_routes_build_status;
MUST_USE http_handler template_routes_list_builds;

MUST_USE http_handler template_routes_assign_tags;
MUST_USE http_handler template_routes_remove_tags;
MUST_USE http_handler template_routes_list_tags;

MUST_USE http_handler template_routes_exists;
MUST_USE http_handler template_routes_list;
MUST_USE http_handler template_routes_info;
MUST_USE http_handler template_routes_delete;
