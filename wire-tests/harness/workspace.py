"""Starts a server with --workspace, and calls it through the real E2B SDK or raw Connect RPCs."""

import base64
import contextlib
import json
import struct

from e2b_code_interpreter import Sandbox

from harness.server import Server
from harness.waiting import wait_until


def encode_envelope(message):
    """Returns `message` as it is sent on a Connect stream: a flag byte, a length and the JSON."""
    body = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(body)) + body


class RpcStream:
    """A server-streaming Connect call. Iterating over it yields each event.

    The constructor returns when the response headers arrive. A `message` of bytes is sent as it is.
    After the last event, `end_message` holds the end-of-stream message, with any error.
    """

    def __init__(self, server, method, message, headers=None):
        self._connection = server.connect()
        headers = server.headers | {"Content-Type": "application/connect+json"} | (headers or {})
        body = message if isinstance(message, bytes) else encode_envelope(message)
        self._connection.request("POST", method, body, headers)
        self._response = self._connection.getresponse()
        assert self._response.status == 200, self._response.read()
        self.end_message = None

    def __iter__(self):
        return self

    def __next__(self):
        flag, size = struct.unpack(">BI", self._response.read(5))
        message = json.loads(self._response.read(size))
        if flag == 0:
            return message.get("event", message)
        self.end_message = message
        assert (flag, self._response.read()) == (2, b"")
        self.close()
        raise StopIteration

    def chunks(self):
        """Reads a command's stream to its end, and returns the bytes of each output event."""
        return [base64.b64decode(*event["data"].values()) for event in self if "data" in event]

    def close(self):
        self._response.close()
        self._connection.close()


class Workspace(Server):
    """A Server with --workspace. The attribute `sdk` is an E2B Sandbox that is connected to it."""

    def __init__(self, build, *arguments, **options):
        super().__init__(build, "--workspace", *arguments, **options)
        token = options.get("token")
        self.sdk_options = {
            "debug": True,
            "sandbox_url": self.url + (f"/t/{token}" if token else ""),
        }
        self.sdk = Sandbox.create(**self.sdk_options)

    def rpc(self, method, **message):
        """Makes a unary Connect call, and returns the HTTP status and the parsed body."""
        reply = self.call("POST", method, message)
        return reply.status, json.loads(reply.text)

    def start_command(self, command, headers=None, **fields):
        """Starts a Bash command over raw Connect, and returns its RpcStream."""
        process = {"cmd": "/bin/bash", "args": ["-c", command]}
        return RpcStream(self, "/process.Process/Start", {"process": process, **fields}, headers)

    def non_socket_descriptors(self):
        """Returns the server's descriptors except for sockets, which the SDK keeps open."""
        return [target for target in self.descriptors() if not target.startswith("socket:")]


@contextlib.contextmanager
def checked_workspace(build, *arguments, **options):
    """Yields a Workspace, and fails afterwards if it leaked a descriptor, a process or a file."""
    with contextlib.closing(Workspace(build, *arguments, **options)) as server:
        server.wait_for_spares()
        at_start = len(server.non_socket_descriptors())
        yield server
        if server.process.returncode is None:
            server.reset()
            wait_until(
                lambda: len(server.non_socket_descriptors()) <= at_start,
                server.non_socket_descriptors,
            )
            server.stop()
