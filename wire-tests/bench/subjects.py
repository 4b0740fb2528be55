"""The two things that are measured. Each runs a cell to its end, and parses all that comes back."""

import json
import socket
import subprocess

from jupyter_client.manager import start_new_kernel


class Connection:
    """A kept HTTP connection. http.client would take longer than the server does."""

    def __init__(self, server):
        self._socket = socket.create_connection((server.host, server.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb", 1 << 20)

    def close(self):
        self._reader.close()
        self._socket.close()

    def call(self, method, path, body=None):
        """Return the JSON lines of the reply."""
        data = json.dumps(body).encode() if body is not None else b""
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        self._socket.sendall(head.encode() + data)

        status = self._reader.readline()
        length = None
        while (line := self._reader.readline()) != b"\r\n":
            if line.startswith(b"Content-Length:"):
                length = int(line[15:])
        assert status.split()[1] == b"200", self._reader.read(length)
        if length is not None:
            return [json.loads(self._reader.read(length))]

        events = []
        while size := int(self._reader.readline(), 16):
            events += map(json.loads, self._reader.read(size + 2).rstrip().split(b"\n"))
        self._reader.readline()
        return events

    def run(self, code, **fields):
        """Return the name of the cell's error, or None."""
        events = self.call("POST", "/execute", {"code": code, **fields})
        return next((event["name"] for event in events if event["type"] == "error"), None)


class Baseline:
    """A stock kernel with jupyter_client, and no HTTP in front of it."""

    def __init__(self, sandbox, name="python3"):
        self.manager, self._client = start_new_kernel(
            kernel_name=name, env=sandbox.env, cwd=sandbox.cwd, stderr=subprocess.DEVNULL
        )

    def close(self):
        self._client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def run(self, code):
        """Return the name of the cell's error, or None."""
        reply = self._client.execute_interactive(
            code, output_hook=lambda _: None, allow_stdin=False, stop_on_error=False
        )
        return reply["content"].get("ename")
