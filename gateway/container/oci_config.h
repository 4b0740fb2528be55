/* The config.json of a sandbox's bundle (bundle.h). */
#pragma once

#include "gateway/container/plan_reader.h"
#include "gateway/storage/id_map.h"

/*
 * Returns a new object. It has no user namespace, network namespace or limits, because the runtime
 * is started inside those.
 */
json_t *oci_config_new(const struct plan *plan, struct id_map id_map);
