/*
 * Builds a batch of nftables requests that replaces all rules of one table for IPv4. Linux applies
 * a batch whole or not at all.
 */
#pragma once

#include "gateway/network/ipv4.h"
#include "support/buffer.h"

#include <stdint.h>

enum nft_chain_kind {
    NFT_CHAIN_REGULAR,     /* only other chains lead to it */
    NFT_CHAIN_OUTPUT_NAT,  /* gets the first packet of each connection */
    NFT_CHAIN_OUTPUT,      /* gets every packet, after that */
    NFT_CHAIN_POSTROUTING, /* gets every packet last, with its final interface */
};

enum nft_action {
    NFT_ACTION_ACCEPT,
    NFT_ACTION_DROP,
    NFT_ACTION_RETURN,
    NFT_ACTION_JUMP,
    NFT_ACTION_REDIRECT, /* to 127.0.0.1 */
    NFT_ACTION_RESET,    /* drops a TCP packet, and answers it with a reset */
    NFT_ACTION_LOG,      /* to NFT_LOG_GROUP, and goes on with the next rule */
};

enum {
    NFT_LOG_GROUP = 1
};

/* A rule applies to the packets that meet all of its conditions. A zeroed condition always holds.
 */
struct nft_rule {
    bool is_on_loopback;
    struct ipv4_range destination;
    uint8_t protocol; /* the next two need one */
    int port;
    uint8_t tcp_flag;

    enum nft_action action;
    const char *target_chain; /* of a jump */
    int target_port;          /* of a redirect */
};

void nftables_begin(struct buffer *batch);

/* Add a chain before any rule that names it. */
void nftables_add_chain(struct buffer *batch, const char *name, enum nft_chain_kind kind);
void nftables_add_rule(struct buffer *batch, const char *chain, struct nft_rule rule);

void nftables_end(struct buffer *batch);
