#include "gateway/egress/dns.h"

#include "support/memory.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <sodium.h>

enum {
    MAX_NAMES = 4094,
    TTL_S = 5,
    FIRST_NAME_POINTER = NS_CMPRSFLGS << 8 | NS_HFIXEDSZ,
};

const struct ipv4_range dns_assigned_range = IPV4_RANGE(198, 19, 240, 20);

/* The table. */

void dns_table_free(struct dns_table *table)
{
    for (size_t i = 0; table->names != NULL && i < MAX_NAMES; i++)
        free(table->names[i]);
    free(table->names);
}

const char *dns_table_find(const struct dns_table *table, in_addr_t address)
{
    in_addr_t index = address - dns_assigned_range.address - 1;
    return table->names != NULL && index < MAX_NAMES ? table->names[index] : NULL;
}

static uint64_t hash_of(const char *name)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)name, strlen(name), key);
    return hash;
}

/*
 * The address comes from the name's hash. So an address that a fork's Python has kept in a variable
 * is not the one that the fork's next name gets. In a full table, the name replaces another.
 */
static in_addr_t assign_address(struct dns_table *table, const char *name)
{
    if (table->names == NULL)
        table->names = memory_check(calloc(MAX_NAMES, sizeof *table->names));
    size_t index = hash_of(name) % MAX_NAMES;
    for (size_t tried = 0;
         tried < MAX_NAMES && table->names[index] != NULL && strcmp(table->names[index], name) != 0;
         tried++)
        index = (index + 1) % MAX_NAMES;
    text_replace(&table->names[index], name);
    return dns_assigned_range.address + 1 + (in_addr_t)index;
}

/* Replies. */

static void add_u16(struct buffer *reply, uint16_t value)
{
    buffer_add(reply, &(uint16_t){htons(value)}, sizeof value);
}

static void add_u32(struct buffer *reply, uint32_t value)
{
    buffer_add(reply, &(uint32_t){htonl(value)}, sizeof value);
}

static void add_address_record(struct buffer *reply, in_addr_t address)
{
    add_u16(reply, FIRST_NAME_POINTER);
    add_u16(reply, ns_t_a);
    add_u16(reply, ns_c_in);
    add_u32(reply, TTL_S);
    add_u16(reply, sizeof address);
    add_u32(reply, address);
}

char *dns_answer(struct dns_table *table, const struct ruleset *ruleset, struct span query,
                 struct buffer *reply)
{
    const unsigned char *bytes = (const unsigned char *)query.data;
    ns_msg message;
    ns_rr question;
    if (ns_initparse(bytes, (int)query.size, &message) < 0 || ns_msg_getflag(message, ns_f_qr) ||
        ns_msg_count(message, ns_s_qd) != 1 || ns_parserr(&message, ns_s_qd, 0, &question) < 0)
        return NULL;
    AUTO(freep) char *name = text_normalize(question.name);
    bool is_allowed = policy_is_name(name) && ruleset_may_resolve(ruleset, name);
    bool wants_address = question.type == ns_t_a && question.rr_class == ns_c_in;

    const HEADER header = {
        .id = htons(ns_msg_id(message)),
        .qr = 1,
        .rd = ns_msg_getflag(message, ns_f_rd) != 0,
        .ra = 1,
        .rcode = is_allowed ? ns_r_noerror : ns_r_nxdomain,
        .qdcount = htons(1),
        .ancount = htons(is_allowed && wants_address),
    };
    buffer_add(reply, &header, NS_HFIXEDSZ);
    buffer_add(reply, bytes + NS_HFIXEDSZ,
               (size_t)dn_skipname(bytes + NS_HFIXEDSZ, bytes + query.size) + NS_QFIXEDSZ);
    if (is_allowed && wants_address)
        add_address_record(reply, assign_address(table, name));
    return !is_allowed && wants_address ? text_copy(name) : NULL;
}
