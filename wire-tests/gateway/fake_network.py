"""Builds a fake network around a gateway, and prints as JSON what each kind of sandbox can reach.

Usage: fake_network.py BUILD [PREFIX...]

test_isolation.py runs this script in new network and mount namespaces, so that no packet leaves the
machine. The network has a public server, private servers and a DNS resolver. PREFIX is a command
that wraps the gateway.
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from harness.dns import serve_dns
from harness.gateway import cell_stdout, checked_gateway

PUBLIC = "203.0.113.7"
REMOTE_HOSTS = {
    "public": PUBLIC,
    "private": "10.9.0.7",
    "other private": "192.168.7.7",
    "link-local": "169.254.7.7",
}
SERVERS = REMOTE_HOSTS | {
    "by name": "server.example",
    "own address": "198.51.100.1",
    "loopback": "127.0.0.1",
}
# slirp4netns's own addresses, multicast and broadcast. Each might lead to the host.
SPECIAL_ADDRESSES = {
    "router": "10.0.2.2",
    "resolver": "10.0.2.3",
    "all hosts": "224.0.0.1",
    "broadcast": "255.255.255.255",
}

# The cell that tries every address. It tries UDP as well as TCP, because a datagram needs no route
# back. It also sends from bound sockets, because their datagrams are routed differently.
PROBE_CELL = f"""
import contextlib, json, socket, subprocess
subprocess.run("ip route flush type unreachable", shell=True, capture_output=True)
reached = [name for _, name in socket.if_nameindex() if name.startswith("tap")]
for name, host in {SERVERS | SPECIAL_ADDRESSES}.items():
    with contextlib.suppress(OSError), socket.create_connection((host, 8000), 3):
        reached.append(name)
    for bound_to in ("", "address", "interface"):
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.bind(("10.0.2.100" if bound_to == "address" else "", 0))
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"tap0" * (bound_to == "interface"))
            sender.sendto(name.encode(), (host, 8000))
with contextlib.suppress(OSError):
    socket.create_connection(({PUBLIC!r}, 8000), 3)  # all that was sent before has arrived
print(json.dumps(reached))
"""


def reachable_from(sandbox, udp_server):
    """Returns the names of the addresses that the sandbox reaches by TCP or by UDP."""
    reached = set(json.loads(cell_stdout(sandbox, PROBE_CELL)))
    with contextlib.suppress(BlockingIOError):
        while True:
            reached.add(udp_server.recv(99, socket.MSG_DONTWAIT).decode())
    return sorted(reached)


assert subprocess.check_output(["ip", "route"]) == b"", "this is no new network namespace"
for words in (
    "link set lo up",
    "link add near type veth peer name far",
    "link set near up",
    "link set far up",
    f"address add {SERVERS['own address']} dev near",
    "route add default dev near",
    *(f"route add local {address} dev lo" for address in REMOTE_HOSTS.values()),
):
    subprocess.run(["ip", *words.split()], check=True)

with (
    tempfile.NamedTemporaryFile("w") as resolv_conf,
    socket.create_server(("", 8000)),
    socket.socket(type=socket.SOCK_DGRAM) as udp_server,
    socket.socket(type=socket.SOCK_DGRAM) as resolver,
):
    print("nameserver 127.0.0.53", file=resolv_conf, flush=True)
    subprocess.run(["mount", "--bind", resolv_conf.name, "/etc/resolv.conf"], check=True)
    udp_server.bind(("", 8000))
    resolver.bind(("127.0.0.53", 53))
    threading.Thread(target=serve_dns, args=[resolver, lambda _: [PUBLIC]], daemon=True).start()
    for host in SERVERS.values():
        socket.create_connection((host, 8000)).close()  # The host itself must reach every server.

    templates = {"lan": {"allowed_networks": ["10.9.0.0/16", "127.0.0.1"]}}
    kinds = {
        "usual": {},
        "allowed": {"template": "lan"},
        "offline": {"allow_internet_access": False},
    }
    with checked_gateway(
        Path(sys.argv[1]), "--pool=0", templates=templates, prefix=sys.argv[2:]
    ) as gateway:
        print(
            json.dumps(
                {
                    kind: reachable_from(gateway.create(**options), udp_server)
                    for kind, options in kinds.items()
                }
            )
        )
