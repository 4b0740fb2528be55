/*
 * The replies that describe built templates, in the shapes of E2B's API. Each function reads the
 * request's query and replies, or else fails without replying.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/templates/catalog.h"

/* All templates, the oldest first. A page has at most 100, and X-Next-Token leads to the next. */
MUST_USE bool template_views_reply_list(struct catalog *catalog, bool is_paged,
                                        struct http_request *request, struct error *err);

MUST_USE bool template_views_reply_info(struct catalog *catalog, const char *template_id,
                                        struct http_request *request, struct error *err);

/* A page of builds, the newest first. The parameters `statuses` and `tags` filter them. */
MUST_USE bool template_views_reply_builds(struct store *store, const char *template_id,
                                          struct http_request *request, struct error *err);

MUST_USE bool template_views_reply_tags(struct store *store, const char *template_id,
                                        struct http_request *request, struct error *err);

/* A page of snapshots, the newest first. The parameters `sandboxID` and `name` filter them. */
MUST_USE bool template_views_reply_snapshots(struct store *store, struct http_request *request,
                                             struct error *err);

/* The status of a build, with up to 100 lines of its log from the parameter `logsOffset` on. */
MUST_USE bool template_views_reply_status(struct store *store, const struct build_record *build,
                                          struct http_request *request, struct error *err);
