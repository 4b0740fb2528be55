/*
 * Hides files and directories among those of the host that sandboxes otherwise see, by mounting an
 * empty one over each. They hold secrets: the configuration files of pip, uv and npm, the state
 * directory, and the key of --tls-key.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

/* Appends bubblewrap's options to hide those of the template's hidden_files that exist now. */
void hidden_files_add_options(const struct host *host, const struct sandbox_template *template,
                              struct list *options);
