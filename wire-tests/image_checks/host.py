"""A stand-in for a Docker host's network, made in namespaces that no packet can leave."""

import contextlib
import socket
import subprocess
import sys
import threading

from harness.dns import serve_dns
from image_checks.runc import ADDRESS, RESOLVER, ip

HOST = "172.18.0.1"
NEIGHBOUR = "172.18.0.3"
PUBLIC = "203.0.113.7"
SERVER_PORT = 8000

RESOLVER_PROGRAM = f"""
import socket
from harness.dns import serve_dns
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(({RESOLVER!r}, 53))
print(flush=True)
serve_dns(resolver, lambda _: [{PUBLIC!r}])
"""


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def make_network(stack, directory):
    """Makes the bridge, a server on each address above, and a resolver for *.localhost."""
    assert subprocess.check_output(["ip", "route"]) == b"", "this is no new network namespace"
    ip(
        "link set lo up",
        "link add bridge0 address 02:42:ac:12:00:01 type bridge",
        "link set bridge0 up",
        f"address add {HOST}/16 dev bridge0",
        *(f"route add local {address} dev lo" for address in (NEIGHBOUR, PUBLIC)),
    )
    stack.enter_context(socket.create_server(("", SERVER_PORT)))
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.53", 53))
    in_background(serve_dns, resolver, lambda _: ["127.0.0.1"])
    (directory / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    subprocess.run(["mount", "--bind", directory / "resolv.conf", "/etc/resolv.conf"], check=True)


@contextlib.contextmanager
def embedded_resolver(container):
    """Answers every name with PUBLIC, on the container's loopback, where Docker's resolver is."""
    enter = ["nsenter", f"--net=/proc/{container.process.pid}/ns/net"]
    command = [*enter, sys.executable, "-c", RESOLVER_PROGRAM]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def copy_bytes(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(listener, target):
    with contextlib.suppress(OSError):
        while True:
            client, _ = listener.accept()
            upstream = socket.create_connection((ADDRESS, target))
            in_background(copy_bytes, client, upstream)
            in_background(copy_bytes, upstream, client)


@contextlib.contextmanager
def published(port):
    """Relays connections to the container as docker-proxy does. `port` is Compose's description."""
    with socket.create_server((port["host_ip"], int(port["published"]))) as listener:
        in_background(relay, listener, port["target"])
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
