/*
 * A file that is written whole or not at all. It has no name until it is complete, and then takes
 * its target's place in one step. Any thread may use one.
 */
#pragma once

#include "common/process/account.h"
#include "support/buffer.h"

/* Start it as DRAFT_EMPTY. */
struct draft {
    int fd;
    char *target;       /* after its links */
    char *passing_name; /* NULL while it has none */
    bool is_new;
    mode_t mode; /* which it gets when it is published */
};

#define DRAFT_EMPTY ((struct draft){.fd = -1})

/* Changes nothing. Fails if something other than a regular file is in the way. */
MUST_USE bool draft_check_target(const char *path, struct error *err);

/*
 * Makes the parents. A file that is there lends its mode, and its owner too unless
 * `takes_ownership`. Anything but a regular file is refused.
 */
MUST_USE bool draft_begin(struct draft *draft, const char *path, const struct account *owner,
                          bool takes_ownership, struct error *err);

MUST_USE bool draft_add(struct draft *draft, struct span bytes, struct error *err);
MUST_USE bool draft_publish(struct draft *draft, struct error *err);

/* Discards it, unless it was published. Leaves DRAFT_EMPTY. */
void draft_close(struct draft *draft);

/* For listings and watchers, which hide the names that drafts have for a moment. */
enum draft_name {
    DRAFT_NONE,
    DRAFT_OF_NEW_FILE,
    DRAFT_OF_OLD_FILE,
};

enum draft_name draft_name_kind(const char *name);
