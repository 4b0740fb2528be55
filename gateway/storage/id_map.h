/*
 * The host's user and group ids that stand for those of an image. All layers and all image
 * sandboxes of one host account share one map, so a layer's files are stored with the host's ids.
 */
#pragma once

#include "support/error.h"

#include <sys/types.h>

enum {
    ID_MAP_SIZE = 65536,
    ID_MAP_USER_ID = 1000, /* the uid and the gid of `user` in a sandbox */
};

enum id_map_kind {
    ID_MAP_OF_ROOT,     /* a fixed range that no account of the host uses */
    ID_MAP_SUBORDINATE, /* root is our own account, and the other ids come from /etc/subuid */
    ID_MAP_SINGLE,      /* root is our own account, and there is no other id */

    /*
     * Not for a process, but for an idmapped mount. It leaves root's range as it is, except that
     * the files of ID_MAP_USER_ID appear as those of a host account.
     */
    ID_MAP_OF_MOUNT,
};

struct id_map {
    enum id_map_kind kind;
    uid_t first_uid; /* of the range; 0 if there is none */
    gid_t first_gid;
    uid_t account_uid; /* only for ID_MAP_OF_MOUNT */
    gid_t account_gid;
};

/* Returns the best map that this process may set up. */
struct id_map id_map_of_host(void);

/*
 * Makes a user namespace with that map, and sets *namespace_fd to it. Waits for child processes, so
 * it is not for a program that runs an event loop.
 */
MUST_USE bool id_map_open_namespace(struct id_map map, int *namespace_fd, struct error *err);

/* Makes this process root in the namespace. Does no harm if the process is that already. */
MUST_USE bool id_map_become_root(int namespace_fd, struct error *err);

/*
 * Gives this process root's rights over the store's files. Unless it is the host's root, it becomes
 * root in a new user namespace for that.
 */
MUST_USE bool id_map_gain_rights(struct error *err);

/*
 * Moves this process into a private mount namespace in which it may mount. Unless the process is
 * the host's root, it becomes root in the user namespace for that.
 */
MUST_USE bool id_map_unshare_mounts(int namespace_fd, struct error *err);

/* Makes a directory that belongs to the map's root. */
MUST_USE bool id_map_make_directory(struct id_map map, const char *path, struct error *err);
