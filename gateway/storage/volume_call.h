/*
 * One call on the files of a volume. The gateway passes it to `cellrun-storage volume`, which
 * carries it out in a chroot of the volume, so that no path or link can lead anywhere else.
 *
 * The program prints how much the volume's size has changed, in bytes, on one line. The reply's
 * JSON follows, if there is any. For VOLUME_READ, it sends the open file on descriptor 3
 * (packet.h).
 */
#pragma once

#include "support/error.h"
#include "support/list.h"

enum volume_action {
    VOLUME_READ,
    VOLUME_WRITE,
    VOLUME_MAKE_DIRECTORY,
    VOLUME_LIST,
    VOLUME_STAT,
    VOLUME_UPDATE,
    VOLUME_REMOVE,
    VOLUME_ACTION_COUNT,
};

enum {
    VOLUME_NOT_GIVEN = -1,
    VOLUME_CALL_ARGUMENT_COUNT = 9,
};

/* The strings are borrowed. */
struct volume_call {
    enum volume_action action;
    const char *root;
    const char *path;        /* as system_clean_path gives it */
    const char *upload_path; /* for VOLUME_WRITE, a file in the store to move there; else "" */
    long uid;                /* as a sandbox sees it. These three may be VOLUME_NOT_GIVEN. */
    long gid;
    long mode;
    long depth;     /* for VOLUME_LIST */
    bool is_forced; /* makes missing parents, and accepts a target that exists */
};

/* Appends the program's arguments. */
void volume_call_to_arguments(const struct volume_call *call, struct list *arguments);

/*
 * For the program: carries out the call in the arguments after "volume". Changes the root
 * directory.
 */
MUST_USE bool volume_call_run(char **arguments, struct error *err);
