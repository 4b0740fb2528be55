/*
 * Where a client will meet a kernel that is about to start: a private directory that holds a new
 * connection file and, for ipc, the sockets.
 */
#pragma once

#include "protocol/connection.h"

struct runtime_dir;

/* Gives TCP on loopback instead of ipc when the sockets' paths would be too long. */
MUST_USE bool runtime_dir_create(enum transport transport, enum signature_scheme scheme,
                                 struct runtime_dir **out, struct error *err);

/* For a kernel that will run as that user. */
MUST_USE bool runtime_dir_chown(const struct runtime_dir *runtime_dir, uid_t uid, gid_t gid,
                                struct error *err);

const struct connection *runtime_dir_connection(const struct runtime_dir *runtime_dir);
const char *runtime_dir_connection_file(const struct runtime_dir *runtime_dir);

/* TCP ports are held against other takers until this says that the kernel has bound them. */
void runtime_dir_release_ports(struct runtime_dir *runtime_dir);

/* Removes the directory with everything in it. Takes NULL too. */
void runtime_dir_free(struct runtime_dir *runtime_dir);
