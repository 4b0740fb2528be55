/* Turns what inotify says of a tree into the SDKs' events. It blocks, so it is for chores. */
#pragma once

#include "server/workspace/atomic_file.h"
#include "server/workspace/entry.h"
#include "support/error.h"
#include "support/list.h"

/* Start it as LOOKOUT_EMPTY, and fill in the first four. */
struct lookout {
    char *root; /* owned */
    bool is_recursive;
    bool includes_entries;
    bool allows_network;

    int fd;             /* readable when there is something to collect */
    struct list places; /* by watch descriptor, each directory's path; "" for none */
    unsigned draft_cookie;
    enum draft_name moved_draft;
    struct entry_names names;
    struct list events; /* JSON objects, for the owner to take */
};

#define LOOKOUT_EMPTY ((struct lookout){.fd = -1})

MUST_USE bool lookout_start(struct lookout *lookout, struct error *err);

/* Adds all that has happened so far to `events`. Fails rather than leave one out. */
MUST_USE bool lookout_collect(struct lookout *lookout, struct error *err);

void lookout_free(struct lookout *lookout);
