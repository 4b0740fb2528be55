/*
 * Separates a forked kernel's file descriptors from those of the original kernel. After fork(),
 * both processes share every open file, with its offset, and every socket and pipe. runtime.c uses
 * this module to record which descriptors the runtime opened, and to clean up in the new process.
 */
#pragma once

#include "support/buffer.h"

/* A set of descriptor numbers. A zeroed set is empty. */
struct descriptor_set {
    struct buffer fds; /* an array of int */
};

/*
 * Returns the descriptors above 2 that are open in this process. The set is empty if /proc/self/fd
 * cannot be read. The caller frees it with descriptors_free.
 */
struct descriptor_set descriptors_list(void);

/* Like descriptors_list, but leaves out the descriptors that are in `excluded`. */
struct descriptor_set descriptors_list_except(const struct descriptor_set *excluded);

/* Frees the set's memory. The descriptors stay open. */
void descriptors_free(struct descriptor_set *set);

/*
 * Stops this process, a new fork, from sharing descriptors with the original kernel, which must be
 * waiting meanwhile. Leaves descriptors 0 to 2 and keep_fd alone, and treats the others like this:
 *
 * - The runtime_fds are closed, and so is every connection that a listener among them accepted.
 * - A file or directory that is open read-only is reopened, so that it gets its own offset.
 * - O_PATH descriptors, and character devices other than terminals, stay as they are.
 * - All others, through which the two processes could disturb each other, keep their numbers but
 *   fail every use with EBADF.
 */
void descriptors_detach(const struct descriptor_set *runtime_fds, int keep_fd);
