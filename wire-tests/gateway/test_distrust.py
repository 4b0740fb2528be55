"""The gateway in front of a server that has been taken over."""

import http.client
import shutil
import socket

import pytest

from harness.gateway import checked_gateway

# Stands in for `cellrun`. It answers a request with its body, or else with its head.
IMPOSTOR = r"""#!/usr/bin/python3
import os, re, socket, sys
if sys.argv[1] == "gateway":
    os.execv(sys.argv[0] + "-gateway", sys.argv[1:])
listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as client:
        head, _, body = client.recv(65536).partition(b"\r\n\r\n")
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
def inside(build, tmp_path_factory):
    copy = tmp_path_factory.mktemp("impostor")
    copy.chmod(0o755)
    shutil.copy(build / "cellrun-gateway", copy)
    shutil.copytree(build / "gateway", copy / "gateway")
    (copy / "cellrun").write_text(IMPOSTOR)
    (copy / "cellrun").chmod(0o755)
    with checked_gateway(copy, "--pool=0") as gateway:
        client = gateway.inside(gateway.create_raw())
        client.headers |= gateway.headers | {"Authorization": f"Bearer {gateway.key}"}
        yield client


def test_no_key_or_token_goes_in(inside):
    head = inside.call("GET", "/contexts?a=b", headers=inside.headers | {"Range": "kept"}).text
    assert (head.splitlines()[0], "Range: kept" in head) == ("GET /contexts?a=b HTTP/1.1", True)
    assert [value for value in inside.headers.values() if value in head] == []


def test_no_header_that_a_browser_would_obey_comes_out(inside):
    answer = b"HTTP/1.1 302 Found\r\nLocation: /x\r\nSet-Cookie: a=b\r\nAccess-Control-Allow-Origin: *\r\n\r\n"
    headers = inside.call("POST", "/execute", answer).headers
    assert {"Location", "Set-Cookie", "Access-Control-Allow-Origin"} & set(headers) == set()
    assert headers["Content-Security-Policy"] == "sandbox"


@pytest.mark.parametrize(
    "answer",
    [
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nendless",
        b"HTTP/1.1 101 Switching\r\n\r\n",
        b"HTTP/1.1 999 Odd\r\n\r\n",
    ],
)
def test_a_head_that_is_none_costs_only_its_own_request(inside, answer):
    assert inside.call("POST", "/execute", answer).status == 500
    assert inside.call("GET", "/health").status == 200


def test_a_body_cannot_pass_for_whole_or_for_the_next_reply(inside):
    with pytest.raises(http.client.IncompleteRead):
        inside.call("POST", "/execute", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort")
    connection = inside.connect()
    forged = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 418 Forged\r\n\r\n"
    for _ in range(2):
        connection.request("POST", "/execute", forged, inside.headers)
        reply = connection.getresponse()
        assert (reply.status, reply.read()) == (200, b"ok")
    connection.close()


def test_a_request_that_is_never_answered_ends_when_its_client_leaves(inside):
    connection = inside.connect()
    connection.request("POST", "/execute", b"stall", inside.headers)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.getresponse().status == 400
    connection.close()
    assert inside.call("GET", "/health").status == 200  # the impostor serves one at a time
