/*
 * Hides single files in the host's directories that sandboxes otherwise see, by mounting an empty
 * file over each. They are the configuration files of pip, uv and npm, which may hold credentials.
 */
#pragma once

#include "gateway/isolation/host.h"
#include "gateway/templates/template.h"

/* Appends bubblewrap's options to hide those of the template's hidden_files that exist now. */
void hidden_files_add_options(const struct host *host, const struct sandbox_template *template,
                              struct list *options);
