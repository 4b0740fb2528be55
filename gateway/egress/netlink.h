/* Builds netlink messages in a buffer, and sends them to Linux. */
#pragma once

#include "support/buffer.h"

#include <linux/netlink.h>
#include <stdint.h>

/* Returns a new non-blocking socket of that netlink protocol, or -1 with errno set. */
int netlink_open(int protocol);

/* Begins a request, and returns its offset for netlink_end_message. */
size_t netlink_begin_message(struct buffer *out, int type, int flags);
void netlink_end_message(struct buffer *out, size_t offset);

/* Begins a request to netfilter about IPv4. `resource` is a subsystem or a group, or else 0. */
size_t netlink_begin_netfilter_message(struct buffer *out, int type, int flags, int resource);

/* These append an attribute. Numbers are written in network byte order, as netfilter wants. */
void netlink_add(struct buffer *out, int type, const void *data, size_t size);
void netlink_add_text(struct buffer *out, int type, const char *text);
void netlink_add_u16(struct buffer *out, int type, uint16_t value);
void netlink_add_u32(struct buffer *out, int type, uint32_t value);

/* Begins an attribute that holds others, and returns its offset for netlink_end_nested. */
size_t netlink_begin_nested(struct buffer *out, int type);
void netlink_end_nested(struct buffer *out, size_t offset);

/* Sends requests that have no reply unless they fail. On failure, errno says why. */
MUST_USE bool netlink_send(int fd, struct span messages);
