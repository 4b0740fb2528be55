/* What egress.c shares with connection.c and interceptor.c. */
#pragma once

#include "gateway/egress/dns.h"
#include "gateway/egress/egress.h"
#include "gateway/egress/firewall.h"

#include <sys/queue.h>

struct egress {
    struct egress_spec spec;
    struct ruleset *ruleset; /* NULL until the first rules are in force */
    struct dns_table names;
    LIST_HEAD(, connection) connections;
    int connection_count; /* without those that the interceptors have opened */
    LIST_HEAD(, interceptor) interceptors;

    /* Private to egress.c. All but the first descriptor are sockets in that namespace. */
    int namespace_fd;
    int nftables_fd; /* stays open, because closing it after a change takes many milliseconds */
    int log_fd;
    int tcp_fd;
    int dns_fd;
    struct firewall_ports ports;
    struct event *log_readable;
    struct event *tcp_readable;
    struct event *dns_readable;
    struct event *pause_ended;
    struct list reported; /* the latest messages */
};

/* Passes a message to the spec's `report`, unless it has done so lately. */
PRINTF_LIKE(2, 3) void egress_report(struct egress *egress, const char *format, ...);
