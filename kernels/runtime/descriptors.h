/* What a forked copy of a kernel must do about the descriptors that it shares with the original. */
#pragma once

#include "support/buffer.h"

/* A zeroed set is empty. */
struct descriptor_set {
    struct buffer fds; /* of int */
};

/* Those open now, above the standard three. */
struct descriptor_set descriptors_list(void);

/* Those open now that are not in `before`. */
struct descriptor_set descriptors_since(const struct descriptor_set *before);

void descriptors_free(struct descriptor_set *set);

/*
 * For the copy, while the original waits. Closes `ours`, and every connection that a listener among
 * them accepted. Of the rest, a file open for reading gets an offset of its own. Anything through
 * which the two could disturb each other keeps its number, but fails every use with EBADF.
 */
void descriptors_detach(const struct descriptor_set *ours, int except_fd);
