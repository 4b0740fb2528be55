/*
 * The control plane's route GET /sandboxes, which lists the running and paused sandboxes. The query
 * can filter them by state, template, start time and metadata, and can set their order. The list
 * can come in pages of up to 100. control.c calls this module after it has checked the API key.
 */
#pragma once

#include "common/http/request.h"
#include "gateway/pausing/lifecycle.h"

/*
 * Replies with the list, as a JSON array. It is one page if `is_paged` or the query has a `limit`.
 * If more pages follow, the header X-Next-Token has the value to send as `nextToken`.
 * X-Total-Running counts the running matches on all pages. If the query is invalid, fails without
 * replying.
 */
MUST_USE bool listing_reply(struct lifecycle *lifecycle, const char *domain,
                            struct http_request *request, bool is_paged, struct error *err);

/*
 * Parses an RFC 3339 time, such as 2026-01-02T03:04:05Z, and rounds it up to a whole millisecond. A
 * time without a zone is in UTC. Returns false if the text is malformed. Exported for tests.
 */
MUST_USE bool listing_parse_time(const char *text, int64_t *unix_ms);
