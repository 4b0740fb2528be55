#include "gateway/egress/ruleset.h"

#include "gateway/network/network.h"
#include "support/memory.h"

#define DEFAULT_DNS_SERVER IPV4_ADDRESS(8, 8, 8, 8)

#define FOR_EACH_POLICY(policy, ruleset)                                                           \
    for (const struct parsed_policy *(policy) = (ruleset)->policies;                               \
         (policy) < (ruleset)->policies + RULESET_OWNER_COUNT; (policy)++)

/* Making one. */

static void add_range(struct range_list *list, struct ipv4_range range)
{
    list->items = memory_check(reallocarray(list->items, list->count + 1, sizeof range));
    list->items[list->count++] = range;
}

static void add_ranges(struct range_list *list, const json_t *entries)
{
    struct ipv4_range range;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (ipv4_range_parse(json_string_value(json_array_get(entries, i)), &range))
            add_range(list, range);
}

static bool contains(const struct range_list *list, struct ipv4_range range)
{
    return ipv4_ranges_contain(list->items, list->count, range);
}

static struct parsed_policy parse_policy(json_t *json, bool is_offline)
{
    const struct ipv4_range everything = {0};
    struct parsed_policy policy = {.json = json_incref(json)};
    add_ranges(&policy.allowed, json_object_get(json, "allowOut"));
    add_ranges(&policy.denied, json_object_get(json, "denyOut"));
    if (is_offline)
        add_range(&policy.denied, everything);
    policy.is_allow_list =
        contains(&policy.denied, everything) && !contains(&policy.allowed, everything);
    return policy;
}

/* Queries to a server that the policies allow by its address are not redirected. */
static void list_dns_servers(struct ruleset *ruleset)
{
    struct range_list given = {0};
    FOR_EACH_POLICY(policy, ruleset)
        add_ranges(&given, json_object_get(policy->json, "dnsServers"));
    if (given.count == 0)
        add_range(&given, ipv4_range_of(DEFAULT_DNS_SERVER));
    add_range(&ruleset->dns_servers, ipv4_range_of(NETWORK_DNS_IPV4));
    for (size_t i = 0; i < given.count; i++)
        if (!ruleset_allows(ruleset, &(struct destination){.address = given.items[i].address}))
            add_range(&ruleset->dns_servers, given.items[i]);
    free(given.items);
}

struct ruleset *ruleset_new(struct ruleset_spec spec)
{
    struct ruleset *ruleset = NEW(struct ruleset);
    ruleset->reference_count = 1;
    ruleset->policies[RULESET_TEMPLATE] = parse_policy(spec.template_policy, false);
    ruleset->policies[RULESET_SANDBOX] = parse_policy(spec.sandbox_policy, spec.is_offline);
    for (size_t i = 0; i < spec.opened_range_count; i++)
        add_range(&ruleset->opened_ranges, spec.opened_ranges[i]);
    if (ruleset_has_allow_list(ruleset))
        list_dns_servers(ruleset);
    return ruleset;
}

struct ruleset *ruleset_retain(struct ruleset *ruleset)
{
    ruleset->reference_count++;
    return ruleset;
}

void ruleset_release(struct ruleset *ruleset)
{
    if (ruleset == NULL || --ruleset->reference_count > 0)
        return;
    FOR_EACH_POLICY(policy, ruleset) {
        json_decref(policy->json);
        free(policy->allowed.items);
        free(policy->denied.items);
    }
    free(ruleset->opened_ranges.items);
    free(ruleset->dns_servers.items);
    free(ruleset);
}

/* Comparing. */

/* Unlike json_equal, takes two NULLs to be equal. */
static bool is_same_json(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

/* An offline sandbox has one more denied range than its JSON. */
bool ruleset_equals(const struct ruleset *a, const struct ruleset *b)
{
    for (size_t i = 0; i < RULESET_OWNER_COUNT; i++)
        if (!is_same_json(a->policies[i].json, b->policies[i].json) ||
            a->policies[i].denied.count != b->policies[i].denied.count)
            return false;
    return true;
}

bool ruleset_has_same_proxy(const struct ruleset *a, const struct ruleset *b)
{
    return is_same_json(ruleset_proxy(a), ruleset_proxy(b));
}

/* Deciding. */

char *destination_format(const struct destination *destination)
{
    char address[INET_ADDRSTRLEN];
    return text_format("%s:%d",
                       destination->name[0] != '\0' ? destination->name
                                                    : ipv4_format(destination->address, address),
                       destination->port);
}

bool ruleset_has_header_rules(const struct ruleset *ruleset)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (policy_intercepts(policy->json))
            return true;
    return false;
}

bool ruleset_has_rules(const struct ruleset *ruleset)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (policy->denied.count > 0)
            return true;
    return ruleset_has_header_rules(ruleset) || ruleset_proxy(ruleset) != NULL;
}

bool ruleset_has_allow_list(const struct ruleset *ruleset)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (policy->is_allow_list)
            return true;
    return false;
}

/* A `port` of 0 stands for any. A pattern without a port is for those of HTTP and HTTPS. */
static bool allows_name(const struct parsed_policy *policy, const char *name, int port)
{
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(policy->json, "allowOut"), i, entry) {
        const char *pattern = json_string_value(entry);
        int own_port = policy_port_of(pattern);
        bool has_port = own_port != 0 ? port == own_port : port == PORT_HTTP || port == PORT_HTTPS;
        if ((port == 0 || has_port) && policy_pattern_matches(pattern, name))
            return true;
    }
    return false;
}

bool ruleset_policy_may_resolve(const struct parsed_policy *policy, const char *name)
{
    return !policy->is_allow_list || allows_name(policy, name, 0);
}

bool ruleset_may_resolve(const struct ruleset *ruleset, const char *name)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (!ruleset_policy_may_resolve(policy, name))
            return false;
    return true;
}

bool ruleset_policy_allows(const struct parsed_policy *policy,
                           const struct destination *destination)
{
    if (policy->denied.count == 0 || allows_name(policy, destination->name, destination->port))
        return true;
    if (destination->address == 0)
        return contains(&policy->allowed, (struct ipv4_range){0});
    struct ipv4_range address = ipv4_range_of(destination->address);
    return contains(&policy->allowed, address) || !contains(&policy->denied, address);
}

bool ruleset_allows(const struct ruleset *ruleset, const struct destination *destination)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (!ruleset_policy_allows(policy, destination))
            return false;
    return true;
}

/* Returns the rule of the name itself, or else that of its longest wildcard, or NULL. */
static const json_t *find_rule(const json_t *rules, const char *name)
{
    const json_t *rule = json_object_get(rules, name);
    for (const char *dot = name; rule == NULL && (dot = strchr(dot, '.')) != NULL; dot++) {
        AUTO(freep) char *wildcard = text_format("*%s", dot);
        rule = json_object_get(rules, wildcard);
    }
    return rule;
}

json_t *ruleset_headers(const struct ruleset *ruleset, const char *name)
{
    FOR_EACH_POLICY(policy, ruleset) {
        const json_t *rule = find_rule(json_object_get(policy->json, "rules"), name);
        if (rule != NULL)
            return json_object_get(json_object_get(json_array_get(rule, 0), "transform"),
                                   "headers");
    }
    return NULL;
}

const json_t *ruleset_proxy(const struct ruleset *ruleset)
{
    FOR_EACH_POLICY(policy, ruleset)
        if (json_object_get(policy->json, "egressProxy") != NULL)
            return json_object_get(policy->json, "egressProxy");
    return NULL;
}
