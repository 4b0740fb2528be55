"""Tests that the gateway's proxy does not trust the server inside a sandbox.

A script replaces that server, as if the sandbox's code had taken it over.
"""

import http.client
import shutil
import socket

import pytest

from harness.gateway import checked_gateway

# Stands in for `cellrun`. It sends a request's body back as the raw response, so that a test can
# choose any response. For a request without a body, it echoes the request line and the headers.
FAKE_SERVER = r"""#!/usr/bin/python3
import os, re, socket, sys
if sys.argv[1] == "gateway":
    os.execv(sys.argv[0] + "-gateway", sys.argv[1:])
listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as client:
        head, _, body = client.recv(65536).partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        while length and len(body) < int(length[1]):
            body += client.recv(65536)
        try:
            if body == b"stall":
                client.recv(1)
            client.sendall(body or b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + head)
            while body.endswith(b"endless"):
                client.sendall(b": header\r\nMore")
        except OSError:
            pass
"""


@pytest.fixture(scope="module")
def sandbox_client(build, tmp_path_factory):
    """A client for a sandbox that runs FAKE_SERVER. It sends the API key and both tokens."""
    copy = tmp_path_factory.mktemp("impostor")
    copy.chmod(0o755)
    shutil.copy(build / "cellrun-gateway", copy)
    shutil.copy(build / "cellrun-subreaper", copy)
    shutil.copytree(build / "gateway", copy / "gateway")
    (copy / "cellrun").write_text(FAKE_SERVER)
    (copy / "cellrun").chmod(0o755)
    with checked_gateway(copy, "--pool=0") as gateway:
        client = gateway.sandbox_client(gateway.create_raw())
        client.headers |= gateway.headers | {"Authorization": f"Bearer {gateway.key}"}
        yield client


def test_the_api_key_and_tokens_are_not_forwarded_to_the_sandbox(sandbox_client):
    head = sandbox_client.call(
        "GET", "/contexts?a=b", headers=sandbox_client.headers | {"Range": "kept"}
    ).text
    assert (head.splitlines()[0], "Range: kept" in head) == ("GET /contexts?a=b HTTP/1.1", True)
    assert [value for value in sandbox_client.headers.values() if value in head] == []


def test_response_headers_that_control_a_browser_are_dropped(sandbox_client):
    response = b"HTTP/1.1 302 Found\r\nLocation: /x\r\nSet-Cookie: a=b\r\nAccess-Control-Allow-Origin: *\r\n\r\n"
    headers = sandbox_client.call("POST", "/execute", response).headers
    assert {"Location", "Set-Cookie", "Access-Control-Allow-Origin"} & set(headers) == set()
    assert headers["Content-Security-Policy"] == "sandbox"


@pytest.mark.parametrize(
    "response",
    [
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nendless",
        b"HTTP/1.1 101 Switching\r\n\r\n",
        b"HTTP/1.1 999 Odd\r\n\r\n",
    ],
)
def test_an_invalid_response_head_fails_only_its_own_request(sandbox_client, response):
    assert sandbox_client.call("POST", "/execute", response).status == 500
    assert sandbox_client.call("GET", "/health").status == 200


def test_a_short_body_is_an_error_and_extra_bytes_are_not_the_next_response(sandbox_client):
    with pytest.raises(http.client.IncompleteRead):
        sandbox_client.call(
            "POST", "/execute", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort"
        )
    connection = sandbox_client.connect()
    two_responses = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 418 Forged\r\n\r\n"
    for _ in range(2):
        connection.request("POST", "/execute", two_responses, sandbox_client.headers)
        reply = connection.getresponse()
        assert (reply.status, reply.read()) == (200, b"ok")
    connection.close()


def test_an_unanswered_request_ends_when_its_client_disconnects(sandbox_client):
    connection = sandbox_client.connect()
    connection.request("POST", "/execute", b"stall", sandbox_client.headers)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.getresponse().status == 400
    connection.close()
    # FAKE_SERVER serves one request at a time, so this shows that the stalled request has ended.
    assert sandbox_client.call("GET", "/health").status == 200
