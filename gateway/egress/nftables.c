#include "gateway/egress/nftables.h"

#include "gateway/egress/netlink.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#define TABLE_NAME "cellrun"

enum {
    LOOPBACK_INDEX = 1,
    NAT_PRIORITY = -100,
    TCP_FLAGS_OFFSET = 13,
    LOGGED_SIZE = 64, /* of a packet: enough for its addresses and ports */
};

static size_t begin_request(struct buffer *batch, enum nf_tables_msg_types type, int flags)
{
    return netlink_begin_netfilter_message(batch, NFNL_SUBSYS_NFTABLES << 8 | (int)type, flags, 0);
}

/* Expressions. A rule is a list of them. Each condition loads register 1, and compares it. */

struct expression {
    struct buffer *batch;
    size_t element_offset;
    size_t data_offset;
};

static struct expression begin_expression(struct buffer *batch, const char *name)
{
    size_t element_offset = netlink_begin_nested(batch, NFTA_LIST_ELEM);
    netlink_add_text(batch, NFTA_EXPR_NAME, name);
    return (struct expression){batch, element_offset, netlink_begin_nested(batch, NFTA_EXPR_DATA)};
}

static void end_expression(const struct expression *expression)
{
    netlink_end_nested(expression->batch, expression->data_offset);
    netlink_end_nested(expression->batch, expression->element_offset);
}

/* Begins an expression that ends with the enclosing scope. */
#define EXPRESSION(batch, name)                                                                    \
    AUTO(end_expression) struct expression expression = begin_expression(batch, name)

static void add_value(struct buffer *batch, int type, const void *value, size_t size)
{
    size_t offset = netlink_begin_nested(batch, type);
    netlink_add(batch, NFTA_DATA_VALUE, value, size);
    netlink_end_nested(batch, offset);
}

static void load_meta(struct buffer *batch, enum nft_meta_keys key)
{
    EXPRESSION(batch, "meta");
    netlink_add_u32(batch, NFTA_META_DREG, NFT_REG_1);
    netlink_add_u32(batch, NFTA_META_KEY, key);
}

static void load_payload(struct buffer *batch, enum nft_payload_bases base, uint32_t offset,
                         uint32_t size)
{
    EXPRESSION(batch, "payload");
    netlink_add_u32(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    netlink_add_u32(batch, NFTA_PAYLOAD_BASE, base);
    netlink_add_u32(batch, NFTA_PAYLOAD_OFFSET, offset);
    netlink_add_u32(batch, NFTA_PAYLOAD_LEN, size);
}

static void load_port(struct buffer *batch, int port)
{
    EXPRESSION(batch, "immediate");
    netlink_add_u32(batch, NFTA_IMMEDIATE_DREG, NFT_REG_1);
    add_value(batch, NFTA_IMMEDIATE_DATA, &(uint16_t){htons((uint16_t)port)}, sizeof(uint16_t));
}

static void apply_mask(struct buffer *batch, const void *mask, uint32_t size)
{
    EXPRESSION(batch, "bitwise");
    netlink_add_u32(batch, NFTA_BITWISE_SREG, NFT_REG_1);
    netlink_add_u32(batch, NFTA_BITWISE_DREG, NFT_REG_1);
    netlink_add_u32(batch, NFTA_BITWISE_LEN, size);
    add_value(batch, NFTA_BITWISE_MASK, mask, size);
    add_value(batch, NFTA_BITWISE_XOR, &(uint32_t){0}, size);
}

static void require_value(struct buffer *batch, const void *value, size_t size)
{
    EXPRESSION(batch, "cmp");
    netlink_add_u32(batch, NFTA_CMP_SREG, NFT_REG_1);
    netlink_add_u32(batch, NFTA_CMP_OP, NFT_CMP_EQ);
    add_value(batch, NFTA_CMP_DATA, value, size);
}

static void add_conditions(struct buffer *batch, const struct nft_rule *rule)
{
    if (rule->is_on_loopback) {
        load_meta(batch, NFT_META_OIF);
        require_value(batch, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
    }
    if (rule->destination.mask != 0) {
        load_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr),
                     sizeof(in_addr_t));
        apply_mask(batch, &(in_addr_t){htonl(rule->destination.mask)}, sizeof(in_addr_t));
        require_value(batch, &(in_addr_t){htonl(rule->destination.address)}, sizeof(in_addr_t));
    }
    if (rule->protocol != 0) {
        load_meta(batch, NFT_META_L4PROTO);
        require_value(batch, &rule->protocol, 1);
    }
    if (rule->port != 0) { /* UDP has it in the same place */
        load_payload(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest),
                     sizeof(uint16_t));
        require_value(batch, &(uint16_t){htons((uint16_t)rule->port)}, sizeof(uint16_t));
    }
    if (rule->tcp_flag != 0) {
        load_payload(batch, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_OFFSET, 1);
        apply_mask(batch, &rule->tcp_flag, 1);
        require_value(batch, &rule->tcp_flag, 1);
    }
}

static void add_verdict(struct buffer *batch, const struct nft_rule *rule)
{
    static const int codes[] = {[NFT_ACTION_ACCEPT] = NF_ACCEPT,
                                [NFT_ACTION_DROP] = NF_DROP,
                                [NFT_ACTION_RETURN] = NFT_RETURN,
                                [NFT_ACTION_JUMP] = NFT_JUMP};
    EXPRESSION(batch, "immediate");
    netlink_add_u32(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    size_t data_offset = netlink_begin_nested(batch, NFTA_IMMEDIATE_DATA);
    size_t verdict_offset = netlink_begin_nested(batch, NFTA_DATA_VERDICT);
    netlink_add_u32(batch, NFTA_VERDICT_CODE, (uint32_t)codes[rule->action]);
    if (rule->action == NFT_ACTION_JUMP)
        netlink_add_text(batch, NFTA_VERDICT_CHAIN, rule->target_chain);
    netlink_end_nested(batch, verdict_offset);
    netlink_end_nested(batch, data_offset);
}

static void add_action(struct buffer *batch, const struct nft_rule *rule)
{
    if (rule->action == NFT_ACTION_REDIRECT) {
        load_port(batch, rule->target_port);
        EXPRESSION(batch, "redir");
        netlink_add_u32(batch, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
    } else if (rule->action == NFT_ACTION_RESET) {
        EXPRESSION(batch, "reject");
        netlink_add_u32(batch, NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST);
    } else if (rule->action == NFT_ACTION_LOG) {
        EXPRESSION(batch, "log");
        netlink_add_u16(batch, NFTA_LOG_GROUP, NFT_LOG_GROUP);
        netlink_add_u32(batch, NFTA_LOG_SNAPLEN, LOGGED_SIZE);
        netlink_add_u16(batch, NFTA_LOG_QTHRESHOLD, 1);
    } else {
        add_verdict(batch, rule);
    }
}

/* Requests. Adding a table or a chain that exists is no error. */

void nftables_add_rule(struct buffer *batch, const char *chain, struct nft_rule rule)
{
    size_t offset = begin_request(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    netlink_add_text(batch, NFTA_RULE_TABLE, TABLE_NAME);
    netlink_add_text(batch, NFTA_RULE_CHAIN, chain);
    size_t list_offset = netlink_begin_nested(batch, NFTA_RULE_EXPRESSIONS);
    add_conditions(batch, &rule);
    add_action(batch, &rule);
    netlink_end_nested(batch, list_offset);
    netlink_end_message(batch, offset);
}

void nftables_add_chain(struct buffer *batch, const char *name, enum nft_chain_kind kind)
{
    size_t offset = begin_request(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    netlink_add_text(batch, NFTA_CHAIN_TABLE, TABLE_NAME);
    netlink_add_text(batch, NFTA_CHAIN_NAME, name);
    if (kind != NFT_CHAIN_REGULAR) {
        bool is_nat = kind == NFT_CHAIN_OUTPUT_NAT;
        netlink_add_text(batch, NFTA_CHAIN_TYPE, is_nat ? "nat" : "filter");
        size_t hook_offset = netlink_begin_nested(batch, NFTA_CHAIN_HOOK);
        netlink_add_u32(batch, NFTA_HOOK_HOOKNUM,
                        kind == NFT_CHAIN_POSTROUTING ? NF_INET_POST_ROUTING : NF_INET_LOCAL_OUT);
        netlink_add_u32(batch, NFTA_HOOK_PRIORITY, (uint32_t)(is_nat ? NAT_PRIORITY : 0));
        netlink_end_nested(batch, hook_offset);
    }
    netlink_end_message(batch, offset);
}

static void add_batch_marker(struct buffer *batch, int type)
{
    netlink_end_message(batch,
                        netlink_begin_netfilter_message(batch, type, 0, NFNL_SUBSYS_NFTABLES));
}

void nftables_begin(struct buffer *batch)
{
    add_batch_marker(batch, NFNL_MSG_BATCH_BEGIN);
    size_t offset = begin_request(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
    netlink_add_text(batch, NFTA_TABLE_NAME, TABLE_NAME);
    netlink_end_message(batch, offset);

    offset = begin_request(batch, NFT_MSG_DELRULE, 0); /* all of the table's */
    netlink_add_text(batch, NFTA_RULE_TABLE, TABLE_NAME);
    netlink_end_message(batch, offset);
}

void nftables_end(struct buffer *batch)
{
    add_batch_marker(batch, NFNL_MSG_BATCH_END);
}
