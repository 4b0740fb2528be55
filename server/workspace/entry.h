/* What the SDKs are told of a file. */
#pragma once

#include "support/buffer.h"

#include <sys/stat.h>

/* Remembers the last owner's and group's names, which are slow to look up. Start it zeroed. */
struct entry_names {
    struct known_name {
        id_t id;
        char text[64];
    } owner, group;
};

/* Appends an object. `info` is from lstat. */
void entry_render(struct buffer *json, const char *path, const struct stat *info,
                  struct entry_names *names);
