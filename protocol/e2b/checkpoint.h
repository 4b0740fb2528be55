/*
 * The two routes by which the gateway saves all of a sandbox's contexts, and brings them back in a
 * sandbox that has the same files. Clients cannot reach them.
 *
 * CHECKPOINT_SAVE_PATH takes {"deadline_ms"}, and writes a file for each idle Python context that
 * has changed. It answers {"contexts": [...]}, where each item has these members:
 *
 *     id, language, cwd, limits, is_default
 *     tools      as server/contexts/tools.h keeps them; may be absent
 *     has_file   whether there is a saved state, which may be from an earlier checkpoint
 *     notices    the lines for the next cell's stderr that no client has seen yet; may be absent
 *     unsaved    why the present state was not saved; absent if it was, or if there is none
 *     skipped    the names that this checkpoint has left out, with reasons; may be absent
 *
 * CHECKPOINT_RESTORE_PATH takes that answer, with two optional members: `notice`, a line for each
 * context's first stderr, and `reseeds`. It answers at once, and cells wait until their context is
 * restored.
 */
#pragma once

#define CHECKPOINT_SAVE_PATH "/checkpoint"
#define CHECKPOINT_RESTORE_PATH "/checkpoint/restore"

/* Where the server keeps the contexts' files. */
#define CHECKPOINT_DIRECTORY "/var/tmp/.cellrun-contexts"
