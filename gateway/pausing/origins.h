/*
 * Turns a sandbox's saved state into the spec of a new sandbox: for a resume, a fork or a snapshot.
 *
 * The state is a layer with the sandbox's own files, and a description, which is a JSON object:
 *
 *     template     the name by which its template is found again
 *     config       as in templates/image_template.h; absent for a host template
 *     contexts     as the sandbox's server listed them (protocol/e2b/checkpoint.h); may be absent
 *     variables    those of the create call; may be absent
 *     memory_mb    what the create call asked for, or 0
 *     cpu_count    likewise
 */
#pragma once

#include "gateway/sandboxes/sandbox_pool.h"

/* Returns a new description of a live sandbox. `contexts` may be NULL. */
json_t *origins_describe(const struct sandbox *sandbox, json_t *contexts);

/* The pointers are borrowed. */
struct origin_source {
    const char *layer_id;
    json_t *description;
    const char *notice; /* for each context's first stderr; NULL to restore no contexts */
    bool reseeds;       /* the contexts get fresh random state */
};

/* What a fork or a snapshot's sandbox is told. */
#define ORIGINS_COPY_NOTICE                                                                        \
    "this sandbox is a copy. It has the original's files and Python state, but not its running "   \
    "commands or the state of other languages"

/* Sets the spec's origin and its template. If the state's template is gone, another stands in. */
MUST_USE bool origins_apply(struct sandbox_pool *pool, struct origin_source source,
                            struct sandbox_spec *spec, struct error *err);

/* Finds what the template_name of a create call stands for, which may be a snapshot. */
MUST_USE bool origins_resolve(struct sandbox_pool *pool, struct catalog *catalog,
                              struct sandbox_spec *spec, struct error *err);
