/*
 * Answers the DNS queries of a sandbox that has an allow-list. No query leaves the gateway. Each
 * allowed name is assigned an address of dns_assigned_range, so a connection to that address tells
 * which name it is for.
 */
#pragma once

#include "gateway/egress/ruleset.h"
#include "support/buffer.h"

/* A part of 198.18.0.0/15, which is reserved for tests of networks. */
extern const struct ipv4_range dns_assigned_range;

/* The assigned names. A zeroed table is empty. */
struct dns_table {
    char **names; /* one for each address, or NULL if that is free; made at the first use */
};

void dns_table_free(struct dns_table *table);

/* Returns the name that has the address, or NULL. */
const char *dns_table_find(const struct dns_table *table, in_addr_t address);

/*
 * Appends the reply to a query, or nothing if the query is malformed. If it has refused to give a
 * name's address, returns that name, which the caller frees. Otherwise returns NULL.
 */
char *dns_answer(struct dns_table *table, const struct ruleset *ruleset, struct span query,
                 struct buffer *reply);
