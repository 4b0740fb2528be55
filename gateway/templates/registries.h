/*
 * Gives a template's sandboxes the host's settings for package registries and CA certificates. They
 * come from the gateway's environment variables, and from the files of pip, uv and npm. Only known
 * settings are passed on, and URLs lose their credentials.
 */
#pragma once

#include "gateway/templates/template.h"

/* Where `npm install --global` installs in a sandbox. */
#define SANDBOX_NPM_PREFIX "/opt/sandbox/npm"

struct registries_spec {
    const struct sandbox_template *template; /* with its etc_directory and visible_paths */
    const char *python_prefix;               /* may be NULL, as may the next */
    const char *node_prefix;
    struct list *warnings; /* those logged earlier, which are not repeated; NULL to log none */
};

/*
 * Writes the three tools' files and the certificates into the template's /etc, and appends
 * the tools' environment variables to `variables`. Appends to `host_files` the paths
 * of the host's own configuration files, existing or not, which sandboxes must not read.
 *
 * Logs a warning about credentials that were left out, and about each registry that sandboxes
 * cannot reach. Blocks while it resolves the registries' names.
 */
MUST_USE bool registries_prepare(struct registries_spec spec, struct list *variables,
                                 struct list *host_files, struct error *err);
