#include "gateway/network/ipv4.h"

#include "support/memory.h"

#include <arpa/inet.h>
#include <string.h>

bool ipv4_range_parse(const char *text, struct ipv4_range *range)
{
    AUTO(freep) char *address_text = text_copy(text);
    char *bits_text = address_text;
    strsep(&bits_text, "/");

    long bits = 32;
    if (bits_text != NULL) {
        char *end;
        bits = strtol(bits_text, &end, 10);
        if (end == bits_text || *end != '\0' || bits < 0 || bits > 32)
            return false;
    }
    struct in_addr address;
    if (inet_pton(AF_INET, address_text, &address) != 1)
        return false;
    range->mask = bits == 0 ? 0 : ~(in_addr_t)0 << (32 - bits);
    range->address = ntohl(address.s_addr) & range->mask;
    return true;
}

bool ipv4_ranges_contain(const struct ipv4_range *ranges, size_t count, struct ipv4_range inner)
{
    for (size_t i = 0; i < count; i++)
        if (ranges[i].mask <= inner.mask && ipv4_range_has(ranges[i], inner.address))
            return true;
    return false;
}

const char *ipv4_format(in_addr_t address, char text[INET_ADDRSTRLEN])
{
    return inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, text, INET_ADDRSTRLEN);
}
