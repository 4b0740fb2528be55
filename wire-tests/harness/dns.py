"""A DNS resolver for the tests that build a network of their own."""

import socket


def _read_name(query):
    labels, at = [], 12
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode())
        at += 1 + size
    return ".".join(labels)


def serve_dns(resolver, address_of):
    """Answers each query for an IPv4 address with `address_of(name)`, which may be None.

    Other queries get no record.
    """
    while (received := resolver.recvfrom(512))[1] is not None:
        query, client = received
        question = query[12 : query.index(0, 12) + 5]
        address = address_of(_read_name(query))
        has_record = question[-3] == 1 and address is not None
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address) if has_record else b""
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([has_record]) + bytes(4)
        resolver.sendto(head + question + record, client)
