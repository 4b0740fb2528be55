/* What users call a template: how one kind of sandbox is made. docs/gateway.md has the file's
 * format. */
#pragma once

#include "common/process/limits.h"
#include "support/list.h"

#include <jansson.h>
#include <netinet/in.h>

enum {
    MAX_ALLOWED_RANGES = 64
};

/* IPv4 addresses, in the host's byte order. */
struct range {
    in_addr_t first;
    in_addr_t mask;
};

struct blueprint {
    struct list names; /* in lower case; the built-in one has two */
    char *python;
    struct list preload;
    struct list variables; /* NAME=value */
    struct list folders;
    char *files; /* may be NULL */
    struct limits limits;
    int disk_mb;
    int pool;
    struct range allowed[MAX_ALLOWED_RANGES];
    size_t allowed_count;

    struct list layout; /* bubblewrap's arguments, once layout_prepare has made them */
};

/* A zeroed one is empty. */
struct blueprints {
    struct blueprint *items;
    size_t count;
};

/*
 * Those of the file, if `path` is not NULL, and one for the SDKs' default names that it leaves out.
 * `usual` gives each its Python, preloads, limits and pool, unless it has its own. A disk_mb of 0
 * there follows from each one's memory.
 */
MUST_USE bool blueprints_load(const char *path, const struct blueprint *usual,
                              struct blueprints *blueprints, struct error *err);

/* The same from the file's content. Relative paths start from `directory`. */
MUST_USE bool blueprints_read(json_t *document, const char *directory,
                              const struct blueprint *usual, struct blueprints *blueprints,
                              struct error *err);

MUST_USE bool blueprints_find(const struct blueprints *blueprints, const char *name,
                              const struct blueprint **found, struct error *err);

void blueprints_free(struct blueprints *blueprints);
