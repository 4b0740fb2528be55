/* Expands $NAME and ${NAME} in the values of environment variables. */
#pragma once

#include "support/list.h"

#include <jansson.h>
#include <stdbool.h>

/*
 * Returns `text` with each name replaced by its member in `values`. An unknown name becomes
 * nothing, as in a shell, unless `keeps_unknown`. The caller frees the result.
 */
char *variables_expand(const char *text, const json_t *values, bool keeps_unknown);

/* Appends each NAME=value of a template's `envs`, with only PATH expanded, to `variables`. */
void variables_add_with_path(struct list *variables, const struct list *envs,
                             const char *search_path);
