"""Benchmarks of commands and files. Each baseline is the least that the operation could cost."""

import json
import os
import socket
from contextlib import closing

from bench.clients import Connection
from bench.samples import Row, milliseconds, overhead_row, sample_interleaved
from harness.nginx import nginx
from harness.server import Server
from harness.workspace import encode_envelope

LARGE_MB = 500


def command(build):
    argv = ["/bin/bash", "-l", "-c", "true"]
    request = encode_envelope({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False})
    with closing(Server(build, "--workspace")) as server, closing(Connection(server)) as ours:
        env = server.environment.env | {"HOME": str(server.cwd)}

        def over_the_wire():
            reply = ours.exchange(
                "POST", "/process.Process/Start", request, "application/connect+json"
            )
            assert b"exit status 0" in b"".join(reply)

        def directly():
            assert os.waitpid(os.posix_spawn(argv[0], argv, env), 0)[1] == 0

        times = sample_interleaved(
            [lambda: milliseconds(over_the_wire), lambda: milliseconds(directly)], 500, 25
        )
    yield overhead_row("A command `true`, against spawning its shell", 2, *times)


def small_file(build):
    data = json.dumps("x" * 1022).encode()
    with closing(Server(build, "--workspace")) as server, closing(Connection(server)) as ours:

        def write_and_read():
            list(ours.exchange("POST", "/files?path=small", data, "application/octet-stream"))
            assert list(ours.exchange("GET", "/files?path=small")) == [data]

        def two_health_checks():
            for _ in range(2):
                list(ours.exchange("GET", "/health"))

        times = sample_interleaved(
            [lambda: milliseconds(write_and_read), lambda: milliseconds(two_health_checks)],
            1000,
            25,
        )
    yield overhead_row("Writing and reading 1 kB, against two `/health`", 1, *times)


def download(build):
    buffer = bytearray(1 << 20)

    def fetch(port, path):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            assert sum(iter(lambda: connection.recv_into(buffer), 0)) > LARGE_MB * 10**6

    with (
        closing(Server(build, "--workspace")) as server,
        nginx(server.environment.root, f"root {server.cwd}; sendfile on;") as port,
    ):
        (server.cwd / "large").write_bytes(os.urandom(10**6) * LARGE_MB)
        os.sync()
        times = sample_interleaved(
            [
                lambda: milliseconds(lambda: fetch(server.port, "/files?path=large")),
                lambda: milliseconds(lambda: fetch(port, "/large")),
            ],
            10,
            10,
        )
    yield Row(f"A download of {LARGE_MB} MB, against nginx", "ms", *times, min_ratio=0.8)


BENCHMARKS = [command, small_file, download]
