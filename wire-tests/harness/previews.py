"""Reaches a sandbox's ports through the gateway, without asking any resolver for their names."""

import contextlib
import http.client
import socket
import ssl
from pathlib import Path
from types import SimpleNamespace

from websockets.sync.client import connect

from harness.waiting import TIMEOUT_S

WEB_APP = Path(__file__).parents[1] / "gateway/web_app.py"


def start_web_app(sandbox, host="127.0.0.1", port=8000):
    """Starts gateway/web_app.py in the sandbox, and waits until it listens."""
    sandbox.files.write("web_app.py", WEB_APP.read_text())
    # The program needs the host's packages, which in an image only cellrun's own venv has.
    script = f"PATH=/.cellrun/venv/bin:$PATH exec python web_app.py {host} {port}"
    command = sandbox.commands.run(script, background=True, timeout=0)
    assert next(iter(command))[0] == "ready\n"
    command.disconnect()


def strict_context(roots):
    """Returns a client's TLS settings, as strict as those of Python 3.13."""
    context = ssl.create_default_context(cafile=roots)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


class Preview:
    """A client for the name `host`. With `roots`, a file of CAs, it uses TLS."""

    def __init__(self, gateway, host, roots=None):
        self.gateway, self.host = gateway, host
        self.context = roots and strict_context(roots)

    def open_socket(self):
        plain = socket.create_connection(("127.0.0.1", self.gateway.port), TIMEOUT_S)
        if not self.context:
            return plain
        name = self.host.partition(":")[0]
        return self.context.wrap_socket(plain, server_hostname=name, suppress_ragged_eofs=False)

    def connect(self):
        connection = http.client.HTTPConnection(self.host)
        connection.sock = self.open_socket()
        return contextlib.closing(connection)

    def call(self, method, target, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, target, body, headers or {})
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())

    def websocket(self, **options):
        return connect(
            f"{'wss' if self.context else 'ws'}://{self.host}/",
            sock=socket.create_connection(("127.0.0.1", self.gateway.port)),
            ssl=self.context or None,
            subprotocols=["chat"],
            max_size=None,
            **options,
        )
