/*
 * Helpers around jansson for parsing and validating JSON objects, with error messages that a user
 * can act on. Use them for JSON that cellrun interprets, such as request bodies and kernelspecs.
 * For JSON that is only passed on, such as a kernel's output, use scan.h.
 */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <jansson.h>

/*
 * Parses `text`, which may start with a byte order mark. Fails with ERROR_MALFORMED unless the text
 * is a JSON object. The caller releases *object with json_decref. In the result, every number is a
 * real, and strings may contain NUL (see document_text).
 */
MUST_USE bool document_parse(struct span text, json_t **object, struct error *err);

/* Reads a file of less than 1 MiB, and parses it like document_parse. Errors omit the path. */
MUST_USE bool document_load(const char *path, json_t **object, struct error *err);

/*
 * Returns the text of a JSON string, which `value` owns. Returns NULL if `value` is NULL, is not a
 * string, or contains a NUL.
 */
const char *document_text(const json_t *value);

/*
 * Sets *text to the string member `name`, which `object` owns, or to NULL if the member is absent,
 * null or empty. Fails with ERROR_MALFORMED if the member has another type or contains a NUL.
 */
MUST_USE bool document_optional_text(const json_t *object, const char *name, const char **text,
                                     struct error *err);

/*
 * Checks that `variables` is an object that can serve as environment variables: no name is empty or
 * contains '=', and every value is a string without NUL. Otherwise fails with ERROR_MALFORMED.
 */
MUST_USE bool document_check_variables(json_t *variables, struct error *err);

/*
 * Appends each member of `variables` to `list`, as NAME=value. `variables` must be NULL or have
 * passed document_check_variables.
 */
void document_list_variables(json_t *variables, struct list *list);
