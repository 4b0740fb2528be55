/*
 * A policy says where a sandbox may connect, as a create, an update or a template gives it. It is a
 * JSON object with E2B's members, which policy_read has checked and normalized:
 *
 *     allowOut     addresses, ranges, and patterns with an optional :PORT
 *     denyOut      addresses and ranges
 *     dnsServers   addresses
 *     rules        {PATTERN: [{"transform": {"headers": {NAME: VALUE}}}]}
 *     egressProxy  {address, username, password, tls: {enabled, serverName, caCert}}
 *
 * A pattern is a host name, *.NAME or *. No member is empty, and an empty policy is NULL. Nobody
 * changes a policy, so threads may share it. gateway/egress enforces policies.
 */
#pragma once

#include "support/error.h"

#include <jansson.h>

enum {
    POLICY_MAX_ENTRIES = 256, /* in each list */
    POLICY_NAME_SIZE = 253 + 1,
};

/*
 * Reads the members above from `given`, in camel case or snake case. Refuses any other member that
 * is not empty. `is_offline` stands for a denyOut of 0.0.0.0/0. The caller releases *policy, even
 * after a failure.
 */
MUST_USE bool policy_read(json_t *given, bool is_offline, json_t **policy, struct error *err);

/* Returns true if the policy has rules for headers, so that its sandboxes must trust our CA. */
static inline bool policy_intercepts(const json_t *policy)
{
    return json_object_get(policy, "rules") != NULL;
}

/* Returns true for a host name in lower case. An address is not a name. */
bool policy_is_name(const char *text);

/* Returns true if the pattern, without any :PORT, matches the name. */
bool policy_pattern_matches(const char *pattern, const char *name);

/* Returns the port at the end of a pattern or of a proxy's address: 0 if none, -1 if not valid. */
int policy_port_of(const char *text);
