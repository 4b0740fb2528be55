"""The two clients that the benchmark times: one for cellrun over HTTP, one for a third-party kernel.

Both have a method `run`, which runs a cell to its end and parses everything that comes back.
"""

import contextlib
import json
import queue
import socket
import subprocess
import sys
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

STOCK_COMMANDS = {
    "ipykernel": [sys.executable, "-m", "ipykernel_launcher"],
    "bash_kernel": [sys.executable, "-m", "bash_kernel"],
    "xeus": [str(Path(sys.prefix).parent / "xeus/bin/python"), "-m", "xpython_launcher"],
}


class Connection:
    """A minimal keep-alive HTTP client. http.client would take longer than the server does."""

    def __init__(self, server):
        self._socket = socket.create_connection((server.host, server.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb", 1 << 20)
        self.headers = dict(server.headers)
        self.execution_id = None  # of the latest cell

    def close(self):
        self._reader.close()
        self._socket.close()

    def exchange(self, method, path, data=b"", content_type="application/json"):
        """Sends a request that must succeed, and yields the pieces of the response's body."""
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        self._socket.sendall(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)

        status = self._reader.readline().split()[1]
        length = 0 if status == b"204" else None
        while (line := self._reader.readline()) != b"\r\n":
            if line.startswith(b"Content-Length:"):
                length = int(line[15:])
            elif line.startswith(b"X-Execution-Id:"):
                self.execution_id = line[15:].strip().decode()
        assert status.startswith(b"2"), self._reader.read(length)
        if length is not None:
            yield self._reader.read(length)
            return
        while size := int(self._reader.readline(), 16):
            yield self._reader.read(size)
            self._reader.readline()
        self._reader.readline()

    def call(self, method, path, body=None, parse=json.loads):
        """Sends a JSON request, and returns a list with each line of the response, parsed."""
        return list(self.stream(method, path, body, parse))

    def stream(self, method, path, body=None, parse=json.loads):
        """Like `call`, but yields each line as it arrives."""
        rest = b""
        data = b"" if body is None else json.dumps(body).encode()
        for piece in self.exchange(method, path, data):
            *lines, rest = (rest + piece).split(b"\n")
            yield from map(parse, lines)
        if rest:
            yield json.loads(rest)

    def run(self, code, **fields):
        """Runs a cell, and returns the name of its error, or None."""
        events = self.call("POST", "/execute", {"code": code, **fields})
        return next((event["name"] for event in events if event["type"] == "error"), None)

    def create(self, path="/contexts", **fields):
        """Creates or forks a context, depending on `path`, and returns the new context's id."""
        return self.call("POST", path, fields or None)[0]["id"]

    def delete(self, context_id):
        self.call("DELETE", f"/contexts/{context_id}")


class StockKernel:
    """A stock Jupyter kernel that jupyter_client drives directly, with no HTTP in front of it."""

    def __init__(self, environment, name="ipykernel"):
        specs = KernelSpecManager()
        specs.kernel_dirs.insert(0, str(environment.kernelspecs))
        if name in STOCK_COMMANDS and not (environment.kernelspecs / name).exists():
            argv = [*STOCK_COMMANDS[name], "-f", "{connection_file}"]
            environment.add_kernelspec(name, {"argv": argv, "display_name": name})
        self._manager = KernelManager(kernel_name=name, kernel_spec_manager=specs)
        quiet = subprocess.DEVNULL
        self._manager.start_kernel(
            env=environment.env, cwd=environment.cwd, stdout=quiet, stderr=quiet
        )
        self._client = self._manager.client()
        self._client.start_channels(hb=False)
        self._wait_until_ready()

    def _wait_until_ready(self):
        """Waits until the kernel answers on both the shell and the IOPub channel.

        jupyter_client's own wait_for_ready ends by waiting for 0.2 s of silence, which would
        unfairly count against the kernel. xeus-python first sends greetings with a null
        `parent_header`, which jupyter_client fails on during a cell, so they are read here.
        """
        while True:
            self._client.kernel_info(reply=True, timeout=60)
            with contextlib.suppress(queue.Empty):
                while self._client.get_iopub_msg(timeout=0.01)["parent_header"] is None:
                    pass
                return

    @property
    def pid(self):
        return self._manager.provisioner.pid

    def restart(self):
        self._manager.restart_kernel(now=True)
        self._client.stop_channels()
        self._client = self._manager.client()
        self._client.start_channels(hb=False)
        self._wait_until_ready()

    def close(self):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def run(self, code, env_vars=None):
        """Runs a cell, and returns the name of its error, or None.

        A line added to the cell sets `env_vars`, so that they cost no extra request.
        """
        if env_vars:
            code = f"import os; os.environ.update({env_vars!r})\n{code}"
        reply = self._client.execute_interactive(
            code, output_hook=lambda _: None, allow_stdin=False, stop_on_error=False
        )
        return reply["content"].get("ename")
