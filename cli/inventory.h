/*
 * Lists and removes the lasting things in a store, for cellrun-manage. A list is a table on stdout,
 * with a heading unless it is empty. A running gateway notices a removal by itself.
 */
#pragma once

#include "gateway/storage/store.h"

MUST_USE bool inventory_list_sandboxes(struct store *store, struct error *err);
MUST_USE bool inventory_list_templates(struct store *store, struct error *err);
MUST_USE bool inventory_list_volumes(struct store *store, struct error *err);

/* Each takes a name or an id. */
MUST_USE bool inventory_remove_sandbox(struct store *store, const char *id, struct error *err);
MUST_USE bool inventory_remove_template(struct store *store, const char *name, struct error *err);
MUST_USE bool inventory_remove_volume(struct store *store, const char *name, struct error *err);
