/*
 * A private directory under TMPDIR for one kernel. It holds the kernel's connection file and, with
 * the ipc transport, the kernel's sockets. The supervisor creates the directory before it starts a
 * kernel, and removes the directory when it frees the kernel.
 */
#pragma once

#include "protocol/connection.h"

struct runtime_dir;

/*
 * Creates the directory, and in it a connection file with a random key and unused addresses. Uses
 * TCP on loopback instead of ipc if the paths would be too long for Unix sockets. The caller calls
 * runtime_dir_free.
 */
MUST_USE bool runtime_dir_create(enum transport transport, enum signature_scheme scheme,
                                 struct runtime_dir **out, struct error *err);

/* Gives the directory and the connection file to the user that the kernel will run as. */
MUST_USE bool runtime_dir_chown(const struct runtime_dir *runtime_dir, uid_t uid, gid_t gid,
                                struct error *err);

/* Returns the contents of the connection file, which `runtime_dir` owns. */
const struct connection *runtime_dir_connection(const struct runtime_dir *runtime_dir);

/* Returns the absolute path of the connection file, which `runtime_dir` owns. */
const char *runtime_dir_connection_file(const struct runtime_dir *runtime_dir);

/*
 * Ends the reservation with which runtime_dir_create keeps other programs off the kernel's TCP
 * ports. Call this once the kernel has bound the ports. Does nothing for ipc, or a second time.
 */
void runtime_dir_release_ports(struct runtime_dir *runtime_dir);

/* Removes the directory and the files in it, and frees the struct. Accepts NULL. */
void runtime_dir_free(struct runtime_dir *runtime_dir);
