/*
 * Tells which cellrun process owns a cgroup, and whether that process is alive. Processes in
 * different pid namespaces may share a parent cgroup, so a pid can tell neither.
 *
 * An owner has a random id, which ends the names of its cgroups. Before it makes any cgroup, it
 * locks one byte of the parent's directory, at the offset that equals its id. Linux drops the lock
 * when the owner dies. So one descriptor covers any number of cgroups, and none is ever unowned.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

uint64_t cgroup_owner_new_id(void);

/* Takes the owner's lock on `parent`. Returns the descriptor that holds it, or -1 on failure. */
int cgroup_owner_lock(uint64_t owner, const char *parent);

/* Returns the name for one of the owner's cgroups. `label` must be unique. The caller frees it. */
char *cgroup_owner_name(uint64_t owner, const char *label);

/* Removes the cgroups in `parent` that are empty, and whose owner has died. */
void cgroup_owner_remove_abandoned(const char *parent);

/* Calls cgroup_remove for each of the owner's cgroups in `parent`. Returns true if all are gone. */
bool cgroup_owner_remove_all(uint64_t owner, const char *parent);
