/*
 * Sets up the plan's mount_point as an OCI bundle. The process must be in the sandbox's disk
 * (disk.h).
 *
 *     rootfs/       an overlay of the layers, with the sandbox's own files in disk/root
 *     mount-N       mounts of the plan's host paths, where the sandbox's root can reach them
 *     runtime       the same for the OCI runtime
 *     state/        the runtime's records
 *     run/          under gVisor, the place of the server's socket
 *     config.json
 */
#pragma once

#include "gateway/container/plan_reader.h"
#include "gateway/storage/id_map.h"

/* Mounts only rootfs. That leaves out the layer of cellrun's programs if the plan merges layers. */
MUST_USE bool bundle_mount_root(const struct plan *plan, struct id_map id_map, struct error *err);

/* Adds all the rest. */
MUST_USE bool bundle_complete(const struct plan *plan, struct id_map id_map, struct error *err);
