/*
 * What a step does to a template's config (templates/image_template.h), and what its result depends
 * on.
 */
#pragma once

#include "gateway/builds/build_request.h"
#include "gateway/templates/template.h"

/* Applies an ENV, a WORKDIR or a USER to template->config. The other types change nothing. */
void step_apply(const struct build_step *step, struct sandbox_template *template);

/* Makes a WORKDIR's path absolute. */
void step_resolve(struct build_step *step, const struct sandbox_template *template);

/*
 * Returns the key of the result of `action` on the template as it is now. `step` may be NULL. The
 * caller frees the key.
 */
char *step_cache_key(const struct sandbox_template *template, const char *action,
                     const struct build_step *step);

/* Returns a short text such as "RUN make". The caller frees it. */
char *step_describe(const struct build_step *step);
