/*
 * Checks what a client wants defined in a cell: its tools, and its globals.
 *
 * A set of tools is a JSON object that maps each name to the tool's JSON text. It keeps text,
 * because jansson would change the numbers in a schema. NULL is the empty set. A set never changes
 * once made.
 */
#pragma once

#include "server/contexts/language.h"

/* Makes a set from a client's array, which has passed scan_check. Any thread may call this. */
MUST_USE bool tools_parse(struct span array, json_t **tools, struct error *err);

/* Returns a new reference to the union of two sets. For a name in both, `preferred` counts. */
json_t *tools_merge(json_t *others, json_t *preferred);

/* Appends the set as a JSON array. */
void tools_emit(struct buffer *out, json_t *tools);

/*
 * Fails with ERROR_INVALID if the language cannot have tools, or if it reserves one of their names.
 */
MUST_USE bool tools_check_language(json_t *tools, const struct language *language,
                                   struct error *err);

/* Fails with ERROR_MALFORMED unless `globals` is an object whose keys are identifiers. */
MUST_USE bool tools_check_globals(json_t *globals, struct error *err);

/* Like tools_check_language, for the keys of an object of globals. */
MUST_USE bool tools_check_globals_language(json_t *globals, const struct language *language,
                                           struct error *err);
