"""A DNS resolver for the tests that build a network of their own."""

import socket

_RECORD_HEAD = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4"


def _read_name(query):
    labels, at = [], 12
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode())
        at += 1 + size
    return ".".join(labels)


def serve_dns(resolver, addresses_of):
    """Answers a query for IPv4 with the list `addresses_of(name)`, and others with no record."""
    while (received := resolver.recvfrom(512))[1] is not None:
        query, client = received
        question = query[12 : query.index(0, 12) + 5]
        addresses = addresses_of(_read_name(query))
        is_for_ipv4 = question[-3] == 1
        records = [_RECORD_HEAD + socket.inet_aton(each) for each in addresses if is_for_ipv4]
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([len(records)]) + bytes(4)
        resolver.sendto(head + question + b"".join(records), client)
