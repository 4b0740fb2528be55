/* A file system of a fixed size, in a sparse file on a loop device. Only root can make one. */
#pragma once

#include "support/error.h"

/*
 * Makes the file, without a name, in `directory`, and mounts its file system at `target`. The
 * device and the file go away by themselves when the last mount does.
 */
MUST_USE bool loop_device_mount(const char *directory, int size_mb, const char *target,
                                struct error *err);

/* Abandons the file system at `path`, so that unmounting need not write its data to the disk. */
void loop_device_abandon(const char *path);
