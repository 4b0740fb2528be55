#include "gateway/network/routes.h"

#include "support/memory.h"

#include <ifaddrs.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#define ADDRESS(a, b, c, d) ((in_addr_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define RANGE(a, b, c, bits)                                                                       \
    {                                                                                              \
        ADDRESS(a, b, c, 0), ~(in_addr_t)0 << (32 - (bits))                                        \
    }

/* The subnet that slirp4netns sets up on the sandbox's interface, and its router there. */
static const struct ipv4_range slirp_subnet = RANGE(10, 0, 2, 24);
#define SLIRP_ROUTER ADDRESS(10, 0, 2, 2)

/*
 * Addresses that mean "this machine". They need routes too: a socket that is bound to the sandbox's
 * interface can send to them, and slirp4netns would deliver those packets to the host's loopback.
 */
static const struct ipv4_range loopback_ranges[] = {RANGE(127, 0, 0, 8), RANGE(0, 0, 0, 8)};

static const struct ipv4_range private_ranges[] = {
    RANGE(10, 0, 0, 8),     /* private */
    RANGE(172, 16, 0, 12),  /* private */
    RANGE(192, 168, 0, 16), /* private */
    RANGE(100, 64, 0, 10),  /* carrier-grade NAT, and VPNs */
    RANGE(169, 254, 0, 16), /* link-local, which includes the clouds' metadata services */
    RANGE(224, 0, 0, 3),    /* multicast and reserved */
};

static bool range_contains(struct ipv4_range outer, struct ipv4_range inner)
{
    return outer.mask <= inner.mask && (inner.address & outer.mask) == outer.address;
}

static bool any_range_contains(const struct ipv4_range *ranges, size_t count,
                               struct ipv4_range inner)
{
    for (size_t i = 0; i < count; i++)
        if (range_contains(ranges[i], inner))
            return true;
    return false;
}

/* Appends a route, unless it lies in slirp4netns's own subnet, which must keep working. */
static void add_route(struct routes *routes, struct route route)
{
    if (range_contains(slirp_subnet, route.destination))
        return;
    routes->items = memory_check(reallocarray(routes->items, routes->count + 1, sizeof route));
    routes->items[routes->count++] = route;
}

/*
 * Blocks `range`, unless an allowed range contains it. Such a route has to be left out, because
 * Linux prefers the most specific route, and it would override the allowed one.
 */
static void block_unless_allowed(struct routes *routes, struct ipv4_range range,
                                 const struct ipv4_range *allowed, size_t allowed_count)
{
    if (!any_range_contains(allowed, allowed_count, range))
        add_route(routes, (struct route){.destination = range, .is_allowed = false});
}

bool routes_build(const struct ipv4_range *allowed, size_t allowed_count, struct routes *routes,
                  struct error *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "cannot list the host's addresses");
    for (const struct ifaddrs *entry = interfaces; entry != NULL; entry = entry->ifa_next) {
        if (entry->ifa_addr == NULL || entry->ifa_addr->sa_family != AF_INET)
            continue;
        in_addr_t address = ntohl(((const struct sockaddr_in *)entry->ifa_addr)->sin_addr.s_addr);
        const struct ipv4_range single = {.address = address, .mask = ~(in_addr_t)0};
        if (address >> 24 != IN_LOOPBACKNET)
            block_unless_allowed(routes, single, allowed, allowed_count);
    }
    freeifaddrs(interfaces);

    for (size_t i = 0; i < COUNT_OF(loopback_ranges); i++)
        add_route(routes, (struct route){.destination = loopback_ranges[i], .is_allowed = false});
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        block_unless_allowed(routes, private_ranges[i], allowed, allowed_count);
    for (size_t i = 0; i < allowed_count; i++)
        if (!any_range_contains(loopback_ranges, COUNT_OF(loopback_ranges), allowed[i]))
            add_route(routes, (struct route){.destination = allowed[i], .is_allowed = true});
    return true;
}

static void set_sockaddr(struct sockaddr *field, in_addr_t address)
{
    const struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)};
    memcpy(field, &value, sizeof value);
}

bool routes_apply(const struct routes *routes)
{
    AUTO(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (size_t i = 0; i < routes->count; i++) {
        const struct route *route = &routes->items[i];
        struct rtentry entry = {.rt_flags = RTF_UP};
        entry.rt_flags |= route->is_allowed ? RTF_GATEWAY : RTF_REJECT;
        set_sockaddr(&entry.rt_dst, route->destination.address);
        set_sockaddr(&entry.rt_genmask, route->destination.mask);
        set_sockaddr(&entry.rt_gateway, SLIRP_ROUTER);
        if (ioctl(fd, SIOCADDRT, &entry) < 0 && errno != EEXIST)
            return false;
    }
    return true;
}

void routes_free(struct routes *routes)
{
    free(routes->items);
}
