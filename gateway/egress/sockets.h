/* Aborts TCP connections of the current network namespace from outside, as `ss --kill` does. */
#pragma once

#include "gateway/network/ipv4.h"

/* Returns true to keep the connection from `local_port` to `peer`. */
typedef bool socket_filter(void *arg, int local_port, in_addr_t peer);

/*
 * Aborts the IPv4 connections that `should_keep` rejects, so that both of their ends notice at
 * once. Does nothing on a kernel without CONFIG_INET_DIAG_DESTROY.
 */
void sockets_abort(socket_filter *should_keep, void *arg);
