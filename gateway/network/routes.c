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

#define SLIRP_ROUTER ADDRESS(10, 0, 2, 2)

static const struct range slirp_link = RANGE(10, 0, 2, 24);

/* A socket that is bound to the interface can send there, and slirp4netns would pass it on. */
static const struct range host_ranges[] = {RANGE(127, 0, 0, 8), RANGE(0, 0, 0, 8)};

static const struct range private_ranges[] = {
    RANGE(10, 0, 0, 8),     RANGE(172, 16, 0, 12),
    RANGE(192, 168, 0, 16), RANGE(100, 64, 0, 10), /* carriers' NAT, and VPNs */
    RANGE(169, 254, 0, 16),                        /* link-local, with the clouds' metadata */
    RANGE(224, 0, 0, 3),                           /* multicast and reserved */
};

static bool holds(struct range outer, struct range inner)
{
    return outer.mask <= inner.mask && (inner.first & outer.mask) == outer.first;
}

/* What slirp4netns has put on its own link stays as it is, and no blueprint opens the loopback. */
static void add(struct routing *routing, struct range range, bool is_open)
{
    if (holds(slirp_link, range))
        return;
    for (size_t i = 0; i < COUNT_OF(host_ranges); i++)
        if (is_open && holds(host_ranges[i], range))
            return;
    routing->routes =
        memory_check(reallocarray(routing->routes, routing->count + 1, sizeof(struct route)));
    routing->routes[routing->count++] = (struct route){range, is_open};
}

/* The narrower route wins, so a closed range inside an allowed one is left out. */
static void close_unless_allowed(struct routing *routing, const struct blueprint *blueprint,
                                 struct range range)
{
    for (size_t i = 0; i < blueprint->allowed_count; i++)
        if (holds(blueprint->allowed[i], range))
            return;
    add(routing, range, false);
}

bool routing_plan(const struct blueprint *blueprint, struct routing *routing, struct error *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "cannot list the host's addresses");
    for (const struct ifaddrs *entry = interfaces; entry != NULL; entry = entry->ifa_next) {
        if (entry->ifa_addr == NULL || entry->ifa_addr->sa_family != AF_INET)
            continue;
        in_addr_t address = ntohl(((const struct sockaddr_in *)entry->ifa_addr)->sin_addr.s_addr);
        if (address >> 24 != IN_LOOPBACKNET)
            close_unless_allowed(routing, blueprint, (struct range){address, ~(in_addr_t)0});
    }
    freeifaddrs(interfaces);

    for (size_t i = 0; i < COUNT_OF(host_ranges); i++)
        add(routing, host_ranges[i], false);
    for (size_t i = 0; i < COUNT_OF(private_ranges); i++)
        close_unless_allowed(routing, blueprint, private_ranges[i]);
    for (size_t i = 0; i < blueprint->allowed_count; i++)
        add(routing, blueprint->allowed[i], true);
    return true;
}

static void put(struct sockaddr *field, in_addr_t address)
{
    const struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(address)};
    memcpy(field, &value, sizeof value);
}

bool routing_apply(const struct routing *routing)
{
    AUTO(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (size_t i = 0; i < routing->count; i++) {
        const struct route *route = &routing->routes[i];
        struct rtentry entry = {.rt_flags = RTF_UP | (route->is_open ? RTF_GATEWAY : RTF_REJECT)};
        put(&entry.rt_dst, route->range.first);
        put(&entry.rt_genmask, route->range.mask);
        put(&entry.rt_gateway, SLIRP_ROUTER);
        if (ioctl(fd, SIOCADDRT, &entry) < 0 && errno != EEXIST)
            return false;
    }
    return true;
}

void routing_free(struct routing *routing)
{
    free(routing->routes);
}
