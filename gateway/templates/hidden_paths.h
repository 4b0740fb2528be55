/* Keeps the gateway's secrets out of sandboxes whose mounts happen to include them. */
#pragma once

#include "gateway/templates/template.h"

/*
 * Covers the host's file or directory `path` with an empty one, wherever the template's mounts
 * would show it. Call it after mounts_prepare. Does nothing if `path` is NULL or does not exist.
 */
void hidden_paths_add(struct sandbox_template *template, const char *path);
