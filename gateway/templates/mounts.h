/*
 * Decides what the sandboxes of a host template can see, and expresses that as options for
 * bubblewrap: their user, mounts and environment variables. A sandbox's root starts empty. The
 * host's system directories, Python, Node, cellrun and the template's folders are mounted on it
 * read-only. The gateway's main() prepares each template once, before it starts any sandbox.
 */
#pragma once

#include "gateway/isolation/paths.h"
#include "gateway/templates/skeleton.h"

/*
 * Builds the template's skeleton (skeleton.h), and fills template->bwrap_options. Blocks while it
 * runs the programs that build the skeleton. `node` is the path of the host's Node, or NULL if
 * there is none. After a failure the options are incomplete, and must not be used.
 */
MUST_USE bool mounts_prepare(struct host *host, struct sandbox_template *template, const char *node,
                             struct error *err);

struct mounts_spec {
    int tmpfs_mb;          /* the size of /dev/shm, and of a root in memory */
    bool has_root_on_disk; /* cellrun-container mounts the root then */
};

/*
 * Catches up with what the host has added or replaced since mounts_prepare, and appends to
 * `options` all of bubblewrap's options for a sandbox that starts now. Call it before each start.
 */
MUST_USE bool mounts_refresh(const struct host *host, const struct sandbox_template *template,
                             struct mounts_spec spec, struct list *options, struct error *err);

/* Returns true if `path` names the same file in the template's sandboxes as on the host. */
bool mounts_show_in_place(const struct sandbox_template *template, const char *path);
