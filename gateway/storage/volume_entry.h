/*
 * The owner, the mode and the JSON of a file in a volume, for volume_call.c.
 *
 * A gateway that is root gives files to the ids of its id map. Any other gateway keeps them as its
 * own, since a host template's sandbox has no other id. It only records the owner that a client has
 * asked for, in an extended attribute.
 */
#pragma once

#include "gateway/storage/id_map.h"
#include "gateway/storage/volume_call.h"
#include "support/buffer.h"

/* Sets what the call gives of the owner and the mode, and syncs the file. Sets errno on failure. */
MUST_USE bool volume_entry_update(struct id_map map, int fd, const struct volume_call *call);

/* Takes what the call leaves out of the owner and the mode from the file at `path`, if any. */
void volume_entry_inherit(struct id_map map, const char *path, struct volume_call *call);

/* Appends the Entry of E2B's API. Sets errno on failure. */
MUST_USE bool volume_entry_emit(struct id_map map, const char *path, struct buffer *json);
