/*
 * What a template needs beside its settings if its sandboxes start from an image.
 *
 * Its `layer` holds the files. Its `config` is a JSON object that the store keeps with each image
 * and each build. Only the first member is always there:
 *
 *     variables         the image's ENV, as an object
 *     build_variables   those of ENV steps, for later steps and for the start and ready commands
 *     user              the default user; without it, "user"
 *     workdir           the default directory; without it, the user's home
 *     start, ready      the start and ready commands
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

/*
 * Writes the host's registry settings and a copy of the template's `files`, in the host's
 * directory. If `logs_warnings`, it blocks while it resolves the registries' names.
 */
MUST_USE bool image_template_prepare(struct host *host, struct sandbox_template *template,
                                     bool logs_warnings, struct error *err);

/* Returns a new object with a sandbox's environment, without HOME, USER and LOGNAME. */
json_t *image_template_environment(const struct sandbox_template *template, json_t *config);
