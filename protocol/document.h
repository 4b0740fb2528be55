/* JSON that we interpret rather than pass on, by jansson, with errors that name their cause. */
#pragma once

#include "support/buffer.h"
#include "support/error.h"
#include "support/list.h"

#include <jansson.h>

/* Each gives an object, which the caller releases. Its strings may hold NUL. */
MUST_USE bool document_parse(struct span text, json_t **object, struct error *err);
MUST_USE bool document_load(const char *path, json_t **object, struct error *err);

/* The value as a C string, which it owns; NULL if it is no string or holds a NUL. */
const char *document_text(const json_t *value);

/* Borrows an optional string member. Absent, null and "" all give NULL. */
MUST_USE bool document_optional_text(const json_t *object, const char *name, const char **text,
                                     struct error *err);

/* Checks that `variables` is an object of names and values that an environment can hold. */
MUST_USE bool document_check_variables(json_t *variables, struct error *err);

/* Adds checked variables to a list, as NAME=value. Takes NULL too. */
void document_list_variables(json_t *variables, struct list *list);
