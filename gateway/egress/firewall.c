#include "gateway/egress/firewall.h"

#include "gateway/egress/dns.h"
#include "gateway/egress/nftables.h"
#include "gateway/network/network.h"

#include <netinet/tcp.h>

#define RULE(batch, chain, ...) nftables_add_rule(batch, chain, (struct nft_rule){__VA_ARGS__})
#define REFUSE .action = NFT_ACTION_JUMP, .target_chain = "refuse"

static const struct ipv4_range loopback = IPV4_RANGE(127, 0, 0, 8);

static const char *const policy_chains[RULESET_OWNER_COUNT] = {"template", "sandbox"};

/* Matches only SYNs, so that connections from before the first rules are not redirected. */
static void redirect_tcp(struct buffer *batch, struct ipv4_range destination, int port,
                         int target_port)
{
    RULE(batch, "redirect", .destination = destination, .protocol = IPPROTO_TCP, .port = port,
         .tcp_flag = TH_SYN, .action = NFT_ACTION_REDIRECT, .target_port = target_port);
}

static void add_redirect_chain(struct buffer *batch, const struct ruleset *ruleset,
                               struct firewall_ports ports)
{
    const struct ipv4_range anywhere = {0};
    nftables_add_chain(batch, "redirect", NFT_CHAIN_OUTPUT_NAT);
    RULE(batch, "redirect", .is_on_loopback = true, .action = NFT_ACTION_ACCEPT);
    for (size_t i = 0; i < ruleset->dns_servers.count; i++)
        RULE(batch, "redirect", .destination = ruleset->dns_servers.items[i],
             .protocol = IPPROTO_UDP, .port = PORT_DNS, .action = NFT_ACTION_REDIRECT,
             .target_port = ports.dns);
    RULE(batch, "redirect", .destination = routes_own_subnet, .action = NFT_ACTION_ACCEPT);

    /* Programs may still use these addresses after the allow-list has been lifted. */
    redirect_tcp(batch, dns_assigned_range, 0, ports.tcp);
    if (ruleset_proxy(ruleset) != NULL) {
        redirect_tcp(batch, anywhere, 0, ports.tcp);
    } else if (ruleset_has_rules(ruleset)) {
        redirect_tcp(batch, anywhere, PORT_HTTP, ports.tcp);
        redirect_tcp(batch, anywhere, PORT_HTTPS, ports.tcp);
    }
}

/* A dropped datagram makes its sender's call fail with EPERM. */
static void add_refuse_chain(struct buffer *batch)
{
    nftables_add_chain(batch, "refuse", NFT_CHAIN_REGULAR);
    RULE(batch, "refuse", .action = NFT_ACTION_LOG);
    RULE(batch, "refuse", .protocol = IPPROTO_TCP, .action = NFT_ACTION_RESET);
    RULE(batch, "refuse", .action = NFT_ACTION_DROP);
}

static void add_policy_chain(struct buffer *batch, const char *chain,
                             const struct parsed_policy *policy)
{
    nftables_add_chain(batch, chain, NFT_CHAIN_REGULAR);
    for (size_t i = 0; i < policy->allowed.count; i++)
        RULE(batch, chain, .destination = policy->allowed.items[i], .action = NFT_ACTION_RETURN);
    for (size_t i = 0; i < policy->denied.count; i++)
        RULE(batch, chain, .destination = policy->denied.items[i], REFUSE);
}

/* It looks at every packet, so a new rule also stops the connections that are open. */
static void add_output_chain(struct buffer *batch, const struct ruleset *ruleset)
{
    nftables_add_chain(batch, "output", NFT_CHAIN_OUTPUT);
    RULE(batch, "output", .is_on_loopback = true, .action = NFT_ACTION_ACCEPT);
    RULE(batch, "output", .destination = loopback, .action = NFT_ACTION_ACCEPT); /* redirected */
    RULE(batch, "output", .protocol = IPPROTO_TCP, .tcp_flag = TH_RST, .action = NFT_ACTION_ACCEPT);

    /* slirp4netns's resolver answers for every name. */
    if (ruleset_has_allow_list(ruleset))
        RULE(batch, "output", .destination = routes_own_subnet, REFUSE);
    else
        RULE(batch, "output", .destination = ipv4_range_of(NETWORK_DNS_IPV4),
             .action = NFT_ACTION_ACCEPT);
    if (ruleset_proxy(ruleset) != NULL)
        RULE(batch, "output", .protocol = IPPROTO_TCP, REFUSE);
    for (size_t i = 0; i < COUNT_OF(policy_chains); i++)
        RULE(batch, "output", .action = NFT_ACTION_JUMP, .target_chain = policy_chains[i]);
}

/*
 * A socket that is bound to the sandbox's interface sends even a redirected packet there, and
 * slirp4netns would deliver that to the host's loopback.
 */
static void add_postrouting_chain(struct buffer *batch)
{
    nftables_add_chain(batch, "postrouting", NFT_CHAIN_POSTROUTING);
    RULE(batch, "postrouting", .is_on_loopback = true, .action = NFT_ACTION_ACCEPT);
    RULE(batch, "postrouting", .destination = loopback, .action = NFT_ACTION_DROP);
}

void firewall_build(const struct ruleset *ruleset, struct firewall_ports ports,
                    struct buffer *batch)
{
    nftables_begin(batch);
    add_redirect_chain(batch, ruleset, ports);
    add_refuse_chain(batch);
    for (size_t i = 0; i < COUNT_OF(policy_chains); i++)
        add_policy_chain(batch, policy_chains[i], &ruleset->policies[i]);
    add_output_chain(batch, ruleset);
    add_postrouting_chain(batch);
    nftables_end(batch);
}

bool firewall_allows_direct_tcp(const struct ruleset *ruleset, in_addr_t address)
{
    return ruleset_proxy(ruleset) == NULL &&
           ruleset_allows(ruleset, &(struct destination){.address = address});
}
