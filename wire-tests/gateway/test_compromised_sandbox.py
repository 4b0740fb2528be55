"""Tests that the gateway's proxy does not trust the server inside a sandbox.

A script replaces that server, as if the sandbox's code had taken it over.
"""

import http.client
import socket

import pytest
from fake_server import build_with_fake_server

from harness.gateway import checked_gateway

# The server sends a request's body back as the raw response, so that a test can choose any
# response. For a request without a body, it echoes the request line and the headers.
ANSWER = r"""(
    client.recv(1) if body == "stall"
    else itertools.chain([body.encode()], itertools.repeat(b": header\r\nMore"))
    if body.endswith("endless")
    else body.encode() or reply(200, head)
)"""


@pytest.fixture(scope="module")
def sandbox_client(build, tmp_path_factory):
    """A client for a sandbox with that server. It sends the API key and both tokens."""
    copy = build_with_fake_server(build, tmp_path_factory.mktemp("impostor"), ANSWER)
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
    # The server serves one request at a time, so this shows that the stalled request has ended.
    assert sandbox_client.call("GET", "/health").status == 200
