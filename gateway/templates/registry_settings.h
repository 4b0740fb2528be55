/*
 * Decides, setting by setting, what a sandbox gets of the host's configuration of pip, uv and npm.
 * registries.c finds the settings, and delivers what this module returns.
 */
#pragma once

#include "gateway/templates/registries.h"

/* The work on one file, or on one environment variable. */
struct registry_filter {
    const struct registries_spec *spec;
    const char *source;   /* the file's path or the variable's name, for warnings */
    bool has_credentials; /* set when any are left out */
};

/*
 * Returns a new reference to what sandboxes get for the setting `key`, such as "index-url", or NULL
 * if they get nothing. Copies the certificates that the setting names.
 */
json_t *registry_settings_filter(struct registry_filter *filter, const char *key, json_t *value);

/* Applies registry_settings_filter to each member of `config`, and returns a new object. */
json_t *registry_settings_filter_all(struct registry_filter *filter, json_t *config);

/* Logs a warning, unless an earlier call for this gateway has logged the same. Frees `message`. */
void registry_settings_warn(const struct registries_spec *spec, char *message);
