/*
 * Parses and validates the JSON bodies of requests, for the handlers in routes.c. Every function
 * fails with ERROR_MALFORMED, and a message for the client that names the field at fault.
 *
 * Strings and objects in the results are borrowed from `body`. An optional field that is null or ""
 * counts as absent.
 */
#pragma once

#include "server/contexts/cell.h"
#include "server/contexts/registry.h"

/* Parses a body, which must be a JSON object. A blank body counts as {}. The caller releases it. */
MUST_USE bool body_parse(struct span text, json_t **body, struct error *err);

/* Reads a required string field, which may be empty and may contain NUL. */
MUST_USE bool body_read_string(const json_t *body, const char *name, struct span *text,
                               struct error *err);

/*
 * Reads the fields of POST /execute that describe the cell. If the body has no stdin or timeout_ms,
 * *request keeps the value that the caller put there.
 */
MUST_USE bool body_read_cell(json_t *body, struct cell_request *request, struct error *err);

/* Reads the optional `limits` object. Limits that it does not give keep their values in *limits. */
MUST_USE bool body_read_limits(json_t *body, struct limits *limits, struct error *err);

/* Reads the body of POST /contexts: the language, the cwd and (see above) the limits. */
MUST_USE bool body_read_context(json_t *body, struct context_request *request, struct error *err);

/*
 * Reads the body of /complete or /inspect, and appends the content of the matching Jupyter request
 * to `content`. By default the cursor is at the end of the code.
 */
MUST_USE bool body_read_introspection(json_t *body, struct buffer *content, struct error *err);

/* In the next two, `text` is what `body` was parsed from. */

/* Reads `tools`, and leaves *tools alone if there are none. The caller releases it. */
MUST_USE bool body_read_tools(struct span text, const json_t *body, json_t **tools,
                              struct error *err);

/*
 * Reads `variables`, both parsed and as JSON text, which is empty if there are none. `body` owns
 * both.
 */
MUST_USE bool body_read_globals(struct span text, json_t *body, json_t **globals, struct span *json,
                                struct error *err);

/* Reads how a cell is tied to its client. `idempotency_key` is the header's value, or NULL. */
MUST_USE bool body_read_execution(const json_t *body, const char *idempotency_key,
                                  struct execution_options *options, struct error *err);

/*
 * Reads the answer to a tool call, without parsing its value. *result points into `text` and
 * `call_id`.
 */
MUST_USE bool body_read_tool_result(struct span text, struct buffer *call_id,
                                    struct tool_result *result, struct error *err);
