/*
 * Keeps a copy of the host's /etc/resolv.conf up to date, in a directory that each slirp4netns gets
 * as its /etc. slirp4netns reads that file to learn where to send a sandbox's DNS queries. But it
 * confines itself to /etc and /run, so it could not follow a link that leads elsewhere, such as to
 * /mnt/wsl on WSL2. A gateway has one resolver, which network.c uses.
 */
#pragma once

#include "support/error.h"

#include <event2/event.h>

struct resolver;

/* Borrows `base`. The directory will be made in `parent`, whose owner must remove it. */
struct resolver *resolver_new(struct event_base *base, const char *parent);

/* Updates the copy now, and from then on every second. */
MUST_USE bool resolver_update(struct resolver *resolver, struct error *err);

/* Returns the directory's path. It exists once resolver_update has succeeded. */
const char *resolver_directory(const struct resolver *resolver);

void resolver_free(struct resolver *resolver);
