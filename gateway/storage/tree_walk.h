/*
 * Reads a tree of files that a sandbox has written. Each step starts from a directory's descriptor
 * and follows no link, so nothing in the tree can lead outside it. Other mounts are left out, and
 * so are sockets, which are of no use without their process.
 */
#pragma once

#include "support/error.h"

#include <sys/stat.h>

struct tree_entry {
    int directory_fd; /* of its parent */
    const char *name;
    const char *path; /* such as /tmp/a, from the tree's root; "" for the root itself */
    struct stat info;
    int depth;
    const char *const *excluded; /* glob patterns of paths to leave out; ends with NULL */
};

/* Describes the directory `fd` as the root of a tree. Borrows both arguments. */
MUST_USE bool tree_root(int fd, const char *const *excluded, struct tree_entry *root,
                        struct error *err);

typedef bool tree_visitor(const struct tree_entry *entry, void *arg, struct error *err);

/* Visits the entries of one directory. Fails with ERROR_INVALID if it is nested too deep. */
MUST_USE bool tree_visit_children(const struct tree_entry *directory, tree_visitor *visit,
                                  void *arg, struct error *err);

/* Opens a file or a directory, and leaves its access time alone. On failure, -1 with errno set. */
int tree_open(const struct tree_entry *entry);
