/* What a sandbox sees, as bubblewrap's arguments: its namespaces, mounts and variables. */
#pragma once

#include "gateway/templates/skeleton.h"

/* Inside a sandbox. */
#define INSIDE_CELLRUN "/opt/sandbox/cellrun"
#define INSIDE_SEED "/opt/sandbox/seed"

/* Fills in blueprint->layout. It runs programs and waits for them. `node` may be NULL. */
MUST_USE bool layout_prepare(struct premises *premises, struct blueprint *blueprint,
                             const char *node, struct error *err);
