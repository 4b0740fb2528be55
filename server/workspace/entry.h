/*
 * Describes a file in JSON as the E2B SDKs expect it (their EntryInfo): its name, type, size,
 * permissions, owner and so on. Replies to file system calls and watch events contain such entries.
 */
#pragma once

#include "support/buffer.h"

#include <sys/stat.h>

/* A user or group id, and its name. */
struct cached_name {
    id_t id;
    char text[64]; /* empty until the first lookup */
};

/* Caches the names of the last owner and group, which are slow to look up. Initialize to zero. */
struct entry_name_cache {
    struct cached_name owner;
    struct cached_name group;
};

/*
 * Appends the JSON object for the file at `path`, whose lstat result is `info`. This function
 * blocks on the file system and the user database, so call it on a worker thread.
 */
void entry_emit(struct buffer *json, const char *path, const struct stat *info,
                struct entry_name_cache *cache);
