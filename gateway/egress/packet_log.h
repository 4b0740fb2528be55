/* Reads the packets that the firewall has refused, from netfilter's log. */
#pragma once

#include "gateway/egress/ruleset.h"

/* Returns a socket for the log of this network namespace, or -1 with errno set. */
int packet_log_open(void);

/* `protocol` is "TCP", "UDP" or "IP". */
typedef void packet_log_listener(void *arg, const char *protocol,
                                 const struct destination *destination);

/* Passes some of the waiting packets to `listener`. Linux drops packets while too many wait. */
void packet_log_read(int fd, packet_log_listener *listener, void *arg);
