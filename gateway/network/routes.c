#include "gateway/network/routes.h"

#include "support/memory.h"

#include <ifaddrs.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#define SLIRP_ROUTER IPV4_ADDRESS(10, 0, 2, 2)

const struct ipv4_range routes_own_subnet = IPV4_RANGE(10, 0, 2, 24);

/*
 * Addresses that mean "this machine". They need routes too: a socket that is bound to the sandbox's
 * interface can send to them, and slirp4netns would deliver those packets to the host's loopback.
 */
static const struct ipv4_range loopback_ranges[] = {IPV4_RANGE(127, 0, 0, 8),
                                                    IPV4_RANGE(0, 0, 0, 8)};

static const struct ipv4_range private_ranges[] = {
    IPV4_RANGE(10, 0, 0, 8),     /* private */
    IPV4_RANGE(172, 16, 0, 12),  /* private */
    IPV4_RANGE(192, 168, 0, 16), /* private */
    IPV4_RANGE(100, 64, 0, 10),  /* carrier-grade NAT, and VPNs */
    IPV4_RANGE(169, 254, 0, 16), /* link-local, which includes the clouds' metadata services */
    IPV4_RANGE(224, 0, 0, 3),    /* multicast and reserved */
};

/* Appends a route, unless it lies in slirp4netns's own subnet, which must keep working. */
static void add_route(struct routes *routes, struct route route)
{
    if (ipv4_ranges_contain(&routes_own_subnet, 1, route.destination))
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
    if (!ipv4_ranges_contain(allowed, allowed_count, range))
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
        if (address >> 24 != IN_LOOPBACKNET)
            block_unless_allowed(routes, ipv4_range_of(address), allowed, allowed_count);
    }
    freeifaddrs(interfaces);

    for (size_t i = 0; i < COUNT_OF(loopback_ranges); i++)
        add_route(routes, (struct route){.destination = loopback_ranges[i], .is_allowed = false});
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        block_unless_allowed(routes, private_ranges[i], allowed, allowed_count);
    for (size_t i = 0; i < allowed_count; i++)
        if (!ipv4_ranges_contain(loopback_ranges, COUNT_OF(loopback_ranges), allowed[i]))
            add_route(routes, (struct route){.destination = allowed[i], .is_allowed = true});
    return true;
}

bool routes_allow(const struct routes *routes, in_addr_t address)
{
    struct route best = {.is_allowed = true};
    for (size_t i = 0; i < routes->count; i++) {
        struct ipv4_range range = routes->items[i].destination;
        if (ipv4_range_has(range, address) && range.mask >= best.destination.mask)
            best = routes->items[i];
    }
    return best.is_allowed && !ipv4_range_has(routes_own_subnet, address);
}

static void set_sockaddr(struct sockaddr *field, in_addr_t address)
{
    const struct sockaddr_in value = ipv4_socket_address(address, 0);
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
