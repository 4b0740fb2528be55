/*
 * Decides where one sandbox may connect. A ruleset has the policy of the sandbox's template and the
 * sandbox's own, and a connection must pass both. It never changes, so threads may share it.
 */
#pragma once

#include "gateway/network/ipv4.h"
#include "gateway/network/policy.h"

#include <stdatomic.h>

enum {
    PORT_DNS = 53,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

enum ruleset_owner {
    RULESET_TEMPLATE,
    RULESET_SANDBOX,
    RULESET_OWNER_COUNT,
};

struct range_list {
    struct ipv4_range *items;
    size_t count;
};

/* One policy, with its addresses parsed. */
struct parsed_policy {
    json_t *json; /* may be NULL */
    struct range_list allowed;
    struct range_list denied;
    bool is_allow_list; /* it denies 0.0.0.0/0, and does not allow that again */
};

/* Other modules only read the fields. */
struct ruleset {
    atomic_int reference_count;
    struct parsed_policy policies[RULESET_OWNER_COUNT];
    struct range_list opened_ranges; /* the private ranges that the template opens */
    struct range_list dns_servers;   /* at which the gateway answers, under an allow-list */
};

/* ruleset_new keeps none of the pointers, but takes references to the policies. */
struct ruleset_spec {
    json_t *template_policy; /* may be NULL, as may the next */
    json_t *sandbox_policy;
    bool is_offline; /* adds 0.0.0.0/0 to the sandbox's denyOut */
    const struct ipv4_range *opened_ranges;
    size_t opened_range_count;
};

struct ruleset *ruleset_new(struct ruleset_spec spec);
struct ruleset *ruleset_retain(struct ruleset *ruleset);

/* Accepts NULL. */
void ruleset_release(struct ruleset *ruleset);

/* Compares two rulesets of one template. */
bool ruleset_equals(const struct ruleset *a, const struct ruleset *b);
bool ruleset_has_same_proxy(const struct ruleset *a, const struct ruleset *b);

/* Where a connection goes. */
struct destination {
    char name[POLICY_NAME_SIZE]; /* "" unless the gateway or its proxy looks the address up */
    in_addr_t address;           /* 0 while it is not known */
    int port;
};

/* Returns NAME:PORT, or else ADDRESS:PORT. The caller frees it. */
char *destination_format(const struct destination *destination);

/* Returns true if either policy restricts or changes anything. */
bool ruleset_has_rules(const struct ruleset *ruleset);

bool ruleset_has_header_rules(const struct ruleset *ruleset);
bool ruleset_has_allow_list(const struct ruleset *ruleset);

/* These return false if one policy, or either, is an allow-list without the name for any port. */
bool ruleset_policy_may_resolve(const struct parsed_policy *policy, const char *name);
bool ruleset_may_resolve(const struct ruleset *ruleset, const char *name);

/*
 * These return true if one policy, or both, allow the destination. Without an address, that means
 * at any address. They do not look at private ranges.
 */
bool ruleset_policy_allows(const struct parsed_policy *policy,
                           const struct destination *destination);
bool ruleset_allows(const struct ruleset *ruleset, const struct destination *destination);

/* Returns the headers that HTTPS requests to the name get, or NULL. The ruleset owns them. */
json_t *ruleset_headers(const struct ruleset *ruleset, const char *name);

/* Returns the egressProxy, or NULL. The ruleset owns it. */
const json_t *ruleset_proxy(const struct ruleset *ruleset);
