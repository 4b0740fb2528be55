/*
 * Makes the templates of a gateway's settings ready for starting sandboxes, when the gateway
 * starts.
 */
#pragma once

#include "gateway/templates/catalog.h"

/*
 * Prepares `templates`, which are the catalog's, and adapts their limits to the host, with
 * warnings. No sandbox will see `secret_paths`. `node` is the path of the host's Node, or NULL.
 * Blocks.
 */
MUST_USE bool preparation_run(struct templates *templates, struct catalog *catalog,
                              const char *node, const struct list *secret_paths, struct error *err);
