/*
 * Where a client will meet a kernel that is about to start: a private directory that holds a new
 * connection file and, for ipc, the sockets.
 */
#pragma once

#include "protocol/connection.h"

struct rendezvous;

/* Gives TCP on loopback instead of ipc when the sockets' paths would be too long. */
MUST_USE bool rendezvous_create(enum transport transport, enum signature_scheme scheme,
                                struct rendezvous **out, struct error *err);

/* For a kernel that will run as that user. */
MUST_USE bool rendezvous_give(const struct rendezvous *rendezvous, uid_t uid, gid_t gid,
                              struct error *err);

const struct connection *rendezvous_connection(const struct rendezvous *rendezvous);
const char *rendezvous_file(const struct rendezvous *rendezvous);

/* TCP ports are held against other takers until this says that the kernel has bound them. */
void rendezvous_release_ports(struct rendezvous *rendezvous);

/* Removes the directory with everything in it. Takes NULL too. */
void rendezvous_free(struct rendezvous *rendezvous);
