/* IPv4 addresses and blocks of them. All are in host byte order. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* A block of addresses, such as 10.1.0.0/16. A zeroed range has every address. */
struct ipv4_range {
    in_addr_t address; /* the first of the block */
    in_addr_t mask;
};

#define IPV4_ADDRESS(a, b, c, d) ((in_addr_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

/* An initializer for a.b.c.0/bits. */
#define IPV4_RANGE(a, b, c, bits)                                                                  \
    {                                                                                              \
        IPV4_ADDRESS(a, b, c, 0), ~(in_addr_t)0 << (32 - (bits))                                   \
    }

/* Parses a range in CIDR notation, or a single address. */
bool ipv4_range_parse(const char *text, struct ipv4_range *range);

static inline struct ipv4_range ipv4_range_of(in_addr_t address)
{
    return (struct ipv4_range){.address = address, .mask = ~(in_addr_t)0};
}

static inline bool ipv4_range_has(struct ipv4_range range, in_addr_t address)
{
    return (address & range.mask) == range.address;
}

/* Returns true if one of the ranges contains all of `inner`. */
bool ipv4_ranges_contain(const struct ipv4_range *ranges, size_t count, struct ipv4_range inner);

/* Writes the address in dotted form, and returns `text`. */
const char *ipv4_format(in_addr_t address, char text[INET_ADDRSTRLEN]);

static inline struct sockaddr_in ipv4_socket_address(in_addr_t address, int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(address)};
}
