/* The store's records of built templates: their builds, their tags, and the cache of steps. */
#pragma once

#include "gateway/storage/layers.h"

#include <jansson.h>

/* Names. */

/*
 * Parses [TEAM/]NAME[:TAG], in any letter case. Sets *name and *tag, which the caller frees. *tag
 * is NULL if there is none.
 */
MUST_USE bool template_name_parse(const char *typed, char **name, char **tag, struct error *err);

/* Appends a tag, in lower case, to the JSON array `tags`, unless that has it. */
MUST_USE bool template_tag_add(json_t *tags, const char *typed, struct error *err);

/* Finding. Each fails with ERROR_NOT_FOUND, also if `store` is NULL. The caller frees the id. */

/* `reference` is a template's id or name. Any tag after it is ignored. */
MUST_USE bool records_find_template(struct store *store, const char *reference, char **id,
                                    struct error *err);

/* Finds a ready build. `reference` is a template's id or name, and may end in :TAG or :BUILD_ID. */
MUST_USE bool records_find_build(struct store *store, const char *reference, char **id,
                                 struct error *err);

/* Checks that the template has the tag in `reference`, or any tag if that names none. */
MUST_USE bool records_check_built(struct store *store, const char *reference, struct error *err);

/* Builds. */

/* A zeroed record is safe to free. */
struct build_record {
    char *id;
    char *template_id;
    char *name; /* the template's */
    int cpu_count;
    int memory_mb;
    char *layer_id; /* "" until the build is ready, as is `config` */
    char *config;
    char *status;
    char *failure; /* "" unless the build has failed, as is `failed_step` */
    char *failed_step;
    char *description; /* of a snapshot (pausing/origins.h); otherwise "" */
};

void build_record_free(struct build_record *record);

/* The caller frees the id. */
char *records_new_template_id(void);

/*
 * Records a waiting build with the name and the sizes in *record, and sets its two ids. Makes the
 * template if it is new. The build will get `tags` when it is ready.
 */
MUST_USE bool records_add_build(struct store *store, struct build_record *record,
                                const json_t *tags, struct error *err);

/* Fills the zeroed *record. */
MUST_USE bool records_read_build(struct store *store, const char *id, struct build_record *record,
                                 struct error *err);

/*
 * Marks a waiting build as this process's to run. Fails with ERROR_CONFLICT if it is not waiting.
 */
MUST_USE bool records_start_build(struct store *store, const char *id, struct error *err);

/* Gives the build its tags, except those that a later build of the template has taken. */
MUST_USE bool records_finish_build(struct store *store, const char *id, const struct layer *layer,
                                   const json_t *config, struct error *err);

/* `step` may be NULL. */
MUST_USE bool records_fail_build(struct store *store, const char *id, const char *message,
                                 const char *step, struct error *err);

/* Returns false only if no tag leads to the build any more. */
bool records_is_tagged(struct store *store, const char *build_id);

/* Templates and tags. */

MUST_USE bool records_assign_tags(struct store *store, const char *build_id, const json_t *tags,
                                  struct error *err);
MUST_USE bool records_remove_tags(struct store *store, const char *template_id, const json_t *tags,
                                  struct error *err);
MUST_USE bool records_delete_template(struct store *store, const char *id, struct error *err);

/* Counts a sandbox of the template, if the records can be written. */
void records_count_spawn(struct store *store, const char *template_id);

/* The cache of steps. A key stands for a step together with all that came before. */

/* Replaces *layer by the step's result, and returns true, if any template has that cached. */
bool records_find_cached_step(struct store *store, const char *key, struct layer *layer);

/* Caches a step's result, for this template and for any that had an earlier one. */
MUST_USE bool records_cache_step(struct store *store, const char *key, const char *template_id,
                                 const struct layer *layer, struct error *err);
