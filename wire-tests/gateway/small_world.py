"""Run in new network and mount namespaces, so that no packet leaves: small_world.py BUILD [PREFIX...]

It makes a public server, private ones and a resolver, and prints what each kind of sandbox reaches.
"""

import json
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from harness.gateway import checked_gateway, printed

PUBLIC, OWN = "203.0.113.7", "198.51.100.1"
TARGETS = {
    "public": PUBLIC,
    "public by name": "server.example",
    "private": "10.9.0.7",
    "other private": "192.168.7.7",
    "link-local": "169.254.7.7",
    "the host's own": OWN,
    "the host's loopback": "10.0.2.2",
    "the resolver's host": "10.0.2.3",
}
TRY = """
import json, socket, subprocess
subprocess.run("for r in $(ip route show type unreachable | cut -d' ' -f2); do ip route del $r; done", shell=True, capture_output=True)
def reaches(host):
    try:
        return bool(socket.create_connection((host, 8000), 3))
    except OSError:
        return False
print(json.dumps([name for name, host in {targets}.items() if reaches(host)] + [name for _, name in socket.if_nameindex() if name.startswith("tap")]))
"""


def resolve(resolver):
    while True:
        query, client = resolver.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        is_for_ipv4 = question[-3] == 1
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(PUBLIC)
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([is_for_ipv4]) + bytes(4)
        resolver.sendto(head + question + record * is_for_ipv4, client)


assert not any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex())
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["ip", "address", "add", OWN, "dev", "lo"], check=True)
for name in ("public", "private", "other private", "link-local"):
    subprocess.run(["ip", "route", "add", "local", TARGETS[name], "dev", "lo"], check=True)

with (
    tempfile.NamedTemporaryFile("w") as settings,
    socket.create_server(("", 8000)),
    socket.socket(type=socket.SOCK_DGRAM) as resolver,
):
    print("nameserver 127.0.0.53", file=settings, flush=True)
    subprocess.run(["mount", "--bind", settings.name, "/etc/resolv.conf"], check=True)
    resolver.bind(("127.0.0.53", 53))
    threading.Thread(target=resolve, args=[resolver], daemon=True).start()
    for host in set(TARGETS.values()) - {"10.0.2.2", "10.0.2.3"}:
        socket.create_connection((host, 8000)).close()  # the host itself reaches them all

    templates = {"lan": {"allowed_networks": ["10.9.0.0/16"]}}
    with checked_gateway(
        Path(sys.argv[1]), "--pool=0", templates=templates, prefix=sys.argv[2:]
    ) as gateway:
        kinds = {
            "usual": {},
            "allowed": {"template": "lan"},
            "offline": {"allow_internet_access": False},
        }
        cell = TRY.format(targets=TARGETS)
        print(
            json.dumps(
                {
                    kind: json.loads(printed(gateway.create(**options), cell))
                    for kind, options in kinds.items()
                }
            )
        )
