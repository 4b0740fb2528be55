/*
 * The store's records of snapshots. A snapshot is a template's build (template_records.h) whose
 * layer has the saved files of a sandbox. A snapshot without a name is a template that is named by
 * its id.
 */
#pragma once

#include "gateway/storage/template_records.h"

/* The fields are borrowed. */
struct snapshot_record {
    const char *name; /* may be NULL */
    const char *tag;
    const char *sandbox_id;
    int cpu_count;
    int memory_mb;
    const struct layer *layer;
    const json_t *description; /* see pausing/origins.h */
};

/* SQL for the JSON by which E2B's API describes a snapshot, from the tables templates and tags. */
#define SNAPSHOT_JSON                                                                              \
    "json_object('snapshotID', name || ':' || tag,"                                                \
    "  'names', json(iif(name = templates.id, '[]', json_array(name || ':' || tag))))"

/*
 * Adds a ready build with its tag, in one step. Sets *json, which the caller frees, to
 * SNAPSHOT_JSON.
 */
MUST_USE bool records_add_snapshot(struct store *store, const struct snapshot_record *record,
                                   char **json, struct error *err);

/*
 * If the template has snapshots under several tags, deletes only the one with `tag`, and sets
 * *is_deleted. Fails with ERROR_NOT_FOUND if it has snapshots, but not that tag.
 */
MUST_USE bool records_delete_one_snapshot(struct store *store, const char *template_id,
                                          const char *tag, bool *is_deleted, struct error *err);
