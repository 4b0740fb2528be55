"""Tries connections from a sandbox's cells, for the tests of network rules."""

import json

from harness.gateway import cell_stdout

EVERYTHING = "0.0.0.0/0"

# Each function returns what it got, or the error as text.
_FUNCTIONS = """
import json, socket, ssl, urllib.error, urllib.request

def attempt(function):
    def wrapped(*arguments, **options):
        try:
            return function(*arguments, **options)
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.read().decode().strip()}"
        except OSError as error:
            return repr(getattr(error, "reason", error))
    return wrapped

@attempt
def get(url, method="GET", **headers):
    request = urllib.request.Request(url, headers=headers, method=method)
    return urllib.request.urlopen(request, timeout=20).read().decode()

@attempt
def echo(connection):
    connection.sendall(b"echo")
    return connection.recv(4).decode()

@attempt
def tcp(host, port=8000):
    with socket.create_connection((host, port), 20) as connection:
        return echo(connection)

@attempt
def udp(host):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(host.encode(), (host, 8000))
    return "sent"

@attempt
def resolve(name):
    return socket.gethostbyname(name)

def tls(address, name):
    connection = socket.create_connection((address, 443), 20)
    return ssl.create_default_context().wrap_socket(connection, server_hostname=name)
"""


def probe(sandbox, expression):
    """Evaluates an expression that may call the functions above, and returns its value."""
    return json.loads(cell_stdout(sandbox, f"{_FUNCTIONS}\nprint(json.dumps({expression}))"))


def only(*allowed, **more):
    """Returns the SDK's `network` for an allow-list."""
    return {"allow_out": list(allowed), "deny_out": [EVERYTHING], **more}


def header_rule(name, **headers):
    """Returns the SDK's `rules` that set headers for one name."""
    return {name: [{"transform": {"headers": headers}}]}


def log_of(gateway, sandbox):
    entries = gateway.call("GET", f"/sandboxes/{sandbox.sandbox_id}/logs").json["logEntries"]
    return [entry["message"] for entry in entries]
