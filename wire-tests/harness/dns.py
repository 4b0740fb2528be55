"""A DNS resolver for the tests that build a network of their own."""

import socket


def serve_dns(resolver, address):
    """Answers every query for an IPv4 address with `address`, and other queries with no record."""
    while True:
        query, client = resolver.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        is_for_ipv4 = question[-3] == 1
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address)
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([is_for_ipv4]) + bytes(4)
        resolver.sendto(head + question + record * is_for_ipv4, client)
