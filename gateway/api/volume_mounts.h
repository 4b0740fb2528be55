/* The member volumeMounts of a create call. */
#pragma once

#include "gateway/sandboxes/spec.h"

/* Sets *mounts to a new array of {name, path}, unless `given` is NULL or empty. */
MUST_USE bool volume_mounts_parse(const json_t *given, json_t **mounts, struct error *err);

/*
 * Adds the volumes' ids to the spec's mounts. The spec must have its template. `store` may be NULL.
 */
MUST_USE bool volume_mounts_resolve(struct store *store, struct sandbox_spec *spec,
                                    struct error *err);
