/* Reads the bodies of requests. What each gives borrows from the body; mistakes are
 * ERROR_MALFORMED. */
#pragma once

#include "server/contexts/cell.h"

/* An empty text is an empty object. The caller releases *body. */
MUST_USE bool body_parse(struct span text, json_t **body, struct error *err);

/* Fields that the body lacks keep the values that *order or *limits came with. */
MUST_USE bool body_read_cell(json_t *body, struct cell_order *order, struct error *err);
MUST_USE bool body_read_limits(json_t *body, struct limits *limits, struct error *err);

/* Appends the content of a complete_request or an inspect_request. */
MUST_USE bool body_read_inquiry(json_t *body, struct buffer *content, struct error *err);

MUST_USE bool body_read_text(const json_t *body, const char *name, struct span *text,
                             struct error *err);
