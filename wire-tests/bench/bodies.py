"""Benchmarks of large request bodies: uploads through the gateway, and a huge cell."""

import json
import os
import re
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from bench.clients import Connection
from bench.samples import Row, milliseconds, sample_interleaved
from harness.gateway import Gateway
from harness.nginx import nginx
from harness.processes import matching
from harness.server import Server

MEGABYTE = os.urandom(10**6)


def send_megabytes(port, request_line, headers, count):
    """Sends a request with a body of `count` MB, and waits for its reply, which must succeed."""
    headers = headers | {
        "Host": "localhost",
        "Content-Type": "application/octet-stream",
        "Content-Length": count * len(MEGABYTE),
    }
    lines = [f"{request_line} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        for _ in range(count):
            connection.sendall(MEGABYTE)
        reply = connection.recv(4096)
        assert reply.startswith(b"HTTP/1.1 20"), reply


def peak_rss_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def compare_uploads(build, name, clients, megabytes):
    """A sandbox's files are on tmpfs, so nginx also writes to one."""
    with (
        closing(Gateway(build, "--pool=0", "--memory-mb=0", "--disk-mb=5000")) as gateway,
        tempfile.TemporaryDirectory(dir="/dev/shm") as root,
        nginx(root, f"root {root}; dav_methods PUT; client_max_body_size 0;") as nginx_port,
        ThreadPoolExecutor(clients) as threads,
    ):
        sandbox = gateway.sandbox_client(gateway.create_raw(timeout=3600))

        def time_uploads(port, start, headers):
            def send(number):
                send_megabytes(port, f"{start}up{number}", headers, megabytes)

            return milliseconds(lambda: list(threads.map(send, range(clients))))

        def ours():
            elapsed = time_uploads(gateway.port, "POST /files?path=", sandbox.headers)
            assert sandbox.run("!rm up*").stdout == ""
            return elapsed

        def baseline():
            elapsed = time_uploads(nginx_port, "PUT /", {})
            for path in Path(root).glob("up*"):
                path.unlink()
            return elapsed

        times = sample_interleaved([ours, baseline], 5)
        servers = matching(gateway.descendants(), lambda each: each.cmdline()[1:2] == ["serve"])
        server_mb = max(map(peak_rss_mb, servers))
        gateway_mb = peak_rss_mb(gateway.process)
    yield Row(f"{name} through the gateway, against nginx", "ms", *times, min_ratio=0.7)
    yield Row("The same, the gateway's peak RSS", "MB", [gateway_mb], max_value=32)
    yield Row("The same, the peak RSS of the sandbox's server", "MB", [server_mb], max_value=32)


def uploads(build):
    yield from compare_uploads(build, "An upload of 4 GB", 1, 4000)
    yield from compare_uploads(build, "Ten uploads of 200 MB at once", 10, 200)


def huge_cell(build):
    body = json.dumps({"code": "x = 1  # " + "padding " * (47 * 10**6 // 8)}).encode()
    slowest = []
    with (
        closing(Server(build)) as server,
        closing(Connection(server)) as sender,
        closing(Connection(server)) as prober,
        ThreadPoolExecutor(1) as thread,
    ):
        for _ in range(3):
            cell = thread.submit(lambda: b"".join(sender.exchange("POST", "/execute", body)))
            latencies = []
            while not cell.done():
                latencies.append(milliseconds(lambda: prober.call("GET", "/health")))
                time.sleep(0.002)
            assert b'"error"' not in cell.result()
            slowest.append(max(latencies))
    yield Row("During a cell of 47 MB, the slowest `/health`", "ms", slowest, max_value=100)


BENCHMARKS = [uploads, huge_cell]
