"""Tests of the ways to a sandbox's ports: previews' host names, and the two headers."""

import hashlib
import itertools
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from harness.previews import Preview, start_web_app
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def app(gateway):
    """A sandbox with web_app.py on 127.0.0.1: HTTP on port 8000, and WebSockets on 8001."""
    with gateway.create() as sandbox:
        start_web_app(sandbox)
        yield sandbox


@pytest.fixture(params=["http", "https"])
def preview_of(gateway, request):
    """Makes clients for host names, so that a test runs with plain HTTP and again with TLS."""
    roots = gateway.variables["SSL_CERT_FILE"] if request.param == "https" else None
    return lambda host: Preview(gateway, host, roots)


@pytest.fixture
def web(gateway, app):
    return Preview(gateway, app.get_host(8000))


def seen_by(preview, headers=None):
    """Returns the headers that the program got, with their names in lower case."""
    reply = preview.call("GET", "/", headers=headers)
    assert reply.status == 200, reply.body
    return {name.lower(): value for name, value in json.loads(reply.body)["headers"]}


def by_headers(sandbox, port):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)}


# Requests and responses.


def test_get_host_leads_to_the_port_and_keeps_its_name(gateway, app, preview_of):
    host = app.get_host(8000)
    assert host == f"8000-{app.sandbox_id}.cellrun.localhost:{gateway.port}"
    preview = preview_of(host)
    seen = seen_by(preview)
    assert seen["host"] == host
    assert seen["x-forwarded-proto"] == ("https" if preview.context else "http")


@pytest.mark.parametrize("address", ["0.0.0.0", "::1", "::", "$(hostname -I | cut -d' ' -f1)"])
def test_a_server_is_found_on_any_of_the_sandboxs_addresses(gateway, sandbox, address):
    start_web_app(sandbox, address)
    assert Preview(gateway, sandbox.get_host(8000)).call("GET", "/").status == 200


@pytest.mark.parametrize(
    "host",
    ["8000-{ID}.CELLRUN.localhost", "8000-{id}.cellrun.localhost.:443", "8000-{id}.localhost"],
)
def test_a_previews_name_may_be_written_in_other_ways(gateway, app, host):
    host = host.format(id=app.sandbox_id, ID=app.sandbox_id.upper())
    assert seen_by(Preview(gateway, host))["host"] == host


@pytest.mark.parametrize(
    ("method", "target"),
    [
        ("PUT", "//a//b/?"),
        ("PROPFIND", "/t/x/%2e%2e/%00?a=%20&a=+"),
        ("OPTIONS", "/execute"),
        ("DELETE", "/sandboxes/x"),
        ("POST", "/v2/sandboxes"),
        ("GET", "/health"),
    ],
)
def test_any_method_and_target_reach_the_program_and_never_the_gateway(web, method, target):
    reply = web.call(method, target, headers=web.gateway.headers)
    assert json.loads(reply.body)["line"] == f"{method} {target} HTTP/1.1"


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_large_body_arrives_whole(app, preview_of, is_chunked):
    body = os.urandom(20_000_000)
    reply = preview_of(app.get_host(8000)).call("POST", "/", iter([body]) if is_chunked else body)
    assert json.loads(reply.body)["sha256"] == hashlib.sha256(body).hexdigest()


def test_a_large_response_that_ends_with_its_connection_arrives_whole(app, preview_of):
    body = os.urandom(20_000_000)
    reply = preview_of(app.get_host(8000)).call("POST", "/raw", b"HTTP/1.0 200 OK\r\n\r\n" + body)
    assert reply.body == body


def test_an_http_1_0_client_sees_a_proper_end(app, preview_of):
    preview = preview_of(app.get_host(8000))
    with preview.open_socket() as connection, connection.makefile("rb") as response:
        connection.sendall(f"GET / HTTP/1.0\r\nHost: {preview.host}\r\n\r\n".encode())
        assert response.read().endswith(b'"}')


def test_each_event_arrives_before_the_next_is_written(app, preview_of):
    preview = preview_of(app.get_host(8000))
    with preview.connect() as connection:
        connection.request("GET", "/events")
        events = connection.getresponse()
        for number in range(2):
            assert events.read(9) == b"data: %d\n\n" % number
            preview.call("GET", "/go_on")
        assert events.read() == b""


def test_both_bodies_stream_at_the_same_time(app, preview_of):
    with preview_of(app.get_host(8000)).connect() as connection:
        connection.putrequest("POST", "/echo")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        with connection.sock.makefile("wb", 0) as request, connection.getresponse() as response:
            for word in (b"one", b"two"):
                request.write(b"3\r\n%s\r\n" % word)
                assert response.read(3) == word
            request.write(b"0\r\n\r\n")
            assert response.read() == b""


def test_an_early_refusal_reaches_a_client_that_is_still_sending(app, preview_of):
    reply = preview_of(app.get_host(8000)).call("POST", "/refuse", b"x" * 30_000_000)
    assert (reply.status, reply.body) == (413, b"too large")


def test_the_program_learns_that_its_client_has_left(app, preview_of):
    preview = preview_of(app.get_host(8000))
    with preview.connect() as connection:
        connection.request("GET", "/endless")
        with connection.getresponse() as response:
            assert len(response.read(5_000_000)) == 5_000_000
    assert preview.call("GET", "/await_lost_client").body == b"True"


def test_many_requests_at_once_get_their_own_answers_and_leave_nothing_open(app, preview_of):
    preview = preview_of(app.get_host(8000))
    process = preview.gateway.psutil_process

    def ask(number):
        return json.loads(preview.call("GET", f"/?{number}").body)["line"]

    before = process.num_fds()
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(ask, range(200))) == [f"GET /?{n} HTTP/1.1" for n in range(200)]
    wait_until(lambda: process.num_fds() < before + 20, "the connections are closed")


def test_a_requests_headers_pass_unless_they_are_for_one_connection(web):
    seen = seen_by(web, {"Date": "signed", "Connection": "X-Hop", "X-Hop": "1", "TE": "trailers"})
    assert (seen["date"], seen.keys() & {"x-hop", "te"}) == ("signed", set())


def test_a_responses_headers_pass_but_its_cookies_lose_their_domain(web):
    response = (
        b"HTTP/1.1 302 Found\r\nLocation: /next\r\nContent-Length: 0\r\nKeep-Alive: timeout=1\r\n"
        b"Set-Cookie: a=1; Domain=cellrun.localhost; Path=/\r\nAccess-Control-Allow-Origin: *\r\n"
        b"set-cookie: domain=2;\tdOMAIN = .localhost;HttpOnly;domain=x\r\n\r\n"
    )
    reply = web.call("POST", "/raw", response)
    assert reply.headers.get_all("Set-Cookie") == ["a=1; Path=/", "domain=2;HttpOnly"]
    assert (reply.status, reply.headers["Location"]) == (302, "/next")
    assert {name.lower() for name in reply.headers} == {
        "date",
        "location",
        "content-length",
        "set-cookie",
        "access-control-allow-origin",
    }


# WebSockets.


def test_a_websocket_carries_messages_both_ways_and_its_close_code(app, preview_of):
    with preview_of(app.get_host(8001)).websocket(compression=None) as websocket:
        assert websocket.subprotocol == "chat"
        assert dict(json.loads(websocket.recv()))["Host"] == app.get_host(8001)
        for message in ("héllo", os.urandom(8_000_000)):
            websocket.send(message)
            assert websocket.recv() == message
        websocket.send("close")
        with pytest.raises(ConnectionClosed, match=r"4000.*as asked"):
            websocket.recv()


def test_a_websocket_ends_with_its_sandbox(sandbox, preview_of):
    start_web_app(sandbox)
    with preview_of(sandbox.get_host(8001)).websocket() as websocket:
        websocket.recv()
        sandbox.kill()
        with pytest.raises(ConnectionClosed):
            websocket.recv()


def test_a_sender_waits_while_the_other_end_of_a_websocket_reads_nothing(app, preview_of):
    preview = preview_of(app.get_host(8001))
    with preview.open_socket() as connection:
        connection.sendall(
            f"GET / HTTP/1.1\r\nHost: {preview.host}\r\nConnection: keep-alive, Upgrade\r\n"
            "Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: chat\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 101"
        connection.settimeout(1)
        frame = b"\x82\xfe\xff\xff" + bytes(4 + 65535)
        with pytest.raises(TimeoutError):
            list(map(connection.sendall, itertools.repeat(frame, 4000)))


def test_a_program_may_refuse_a_websocket(web):
    with pytest.raises(InvalidStatus, match="HTTP 200"):
        web.websocket()


def test_no_other_upgrade_is_passed_on(web):
    assert "upgrade" not in seen_by(web, {"Connection": "Upgrade", "Upgrade": "h2c"})
    assert web.call("POST", "/raw", b"HTTP/1.1 101 Switching\r\n\r\n").status == 502
    assert web.call("CONNECT", "localhost:8000").status == 400


# Failures.


def test_a_closed_port_gives_a_502_as_json_or_as_a_page(gateway, app):
    preview = Preview(gateway, app.get_host(9))
    reply = preview.call("GET", "/")
    assert reply.status == 502
    assert json.loads(reply.body) == {
        "code": 502,
        "message": "The sandbox is running but port is not open",
        "sandboxId": app.sandbox_id,
        "port": 9,
    }
    page = preview.call("POST", "/", b"x" * 3_000_000, {"Accept": "text/html,*/*"})
    assert (page.status, page.headers.get_content_type()) == (502, "text/html")
    assert b"port is not open" in page.body


def test_a_port_that_opens_just_after_the_request_is_reached(gateway, sandbox):
    sandbox.run_code("from http.server import *\nimport threading")
    with Preview(gateway, sandbox.get_host(8000)).connect() as connection:
        connection.request("GET", "/")
        sandbox.run_code("HTTPServer(('', 8000), SimpleHTTPRequestHandler).handle_request()")
        assert connection.getresponse().status == 200


@pytest.mark.parametrize(
    ("response", "cause"), [(b"", "without a reply"), (b"SSH-2.0\r\n\r\n", "not valid HTTP")]
)
def test_a_program_that_gives_no_proper_response_gives_a_502(web, response, cause):
    reply = web.call("POST", "/raw", response)
    assert (reply.status, cause in json.loads(reply.body)["message"]) == (502, True)


@pytest.mark.parametrize(
    ("label", "status"),
    [
        ("8000-<b>", 502),
        ("49999-gone", 404),
        ("49983-{id}", 404),
        ("0-{id}", 400),
        ("70000-x", 400),
    ],
)
def test_no_previews_name_reaches_the_control_plane(gateway, app, label, status):
    preview = Preview(gateway, label.format(id=app.sandbox_id) + ".cellrun.localhost")
    reply = preview.call("GET", "/sandboxes", headers=gateway.headers | {"Accept": "text/html"})
    assert (reply.status, b"<b>" in reply.body) == (status, False)


# Tokens and origins.


def test_our_secrets_are_stripped_and_the_programs_own_are_kept(gateway, app, sandbox, web):
    for token in (app._envd_access_token, sandbox._envd_access_token):
        ours = {
            "X-API-Key": gateway.key,
            "Authorization": f"Bearer {gateway.key}",
            "X-Access-Token": token,
            "e2b-traffic-access-token": "any",
        }
        assert seen_by(web, ours).keys() & {name.lower() for name in ours} == set()
    theirs = {"x-api-key": "a", "authorization": "Bearer b", "x-access-token": "c", "cookie": "d=e"}
    assert theirs.items() <= seen_by(web, theirs).items()


def test_a_preview_refuses_only_the_origin_of_another_sandbox(app, sandbox, web):
    for origin in ("https://example.com", "null", f"http://{app.get_host(5173)}"):
        assert seen_by(web, {"Origin": origin})["origin"] == origin
    other = f"https://{sandbox.get_host(8000)}"
    assert web.call("GET", "/", headers={"Origin": other}).status == 403
    with pytest.raises(InvalidStatus, match="HTTP 403"):
        Preview(web.gateway, app.get_host(8001)).websocket(origin=other)


def test_a_previews_page_cannot_call_the_gateway(gateway, app):
    headers = gateway.headers | {"Origin": f"http://{app.get_host(8000)}"}
    assert gateway.call("GET", "/sandboxes", headers=headers).status == 403


def test_a_name_that_was_rebound_to_loopback_is_refused(gateway, app):
    assert Preview(gateway, f"8000-{app.sandbox_id}.example.com").call("GET", "/").status == 403


def test_without_public_traffic_a_port_needs_the_traffic_token(gateway):
    with gateway.create(network={"allow_public_traffic": False}) as private:
        start_web_app(private)
        for host, named in ((private.get_host(8000), {}), ("localhost", by_headers(private, 8000))):
            preview = Preview(gateway, host)
            for wrong in ({}, {"E2B-Traffic-Access-Token": private._envd_access_token}):
                assert preview.call("GET", "/", headers=named | wrong).status == 403
            right = {"E2B-Traffic-Access-Token": private.traffic_access_token}
            assert private.traffic_access_token not in seen_by(preview, named | right).values()
        assert private.get_info().network["allow_public_traffic"] is False


def test_a_masked_host_has_the_port_filled_in(gateway):
    with gateway.create(network={"mask_request_host": "app-${PORT}.test:${PORT}"}) as masked:
        start_web_app(masked)
        seen = seen_by(Preview(gateway, masked.get_host(8000)), {"X-Forwarded-Host": "forged"})
        assert seen["host"] == "app-8000.test:8000"
        assert seen["x-forwarded-host"] == masked.get_host(8000)


def test_loopback_servers_can_be_hidden_and_an_offline_sandbox_has_previews(gateway):
    options = {"network": {"expose_localhost_ports": False}, "allow_internet_access": False}
    with gateway.create(**options) as hiding:
        start_web_app(hiding, "127.0.0.1", 8000)
        start_web_app(hiding, "0.0.0.0", 9000)
        statuses = [
            Preview(gateway, hiding.get_host(p)).call("GET", "/").status for p in (8000, 9000)
        ]
        assert statuses == [502, 200]


@pytest.mark.parametrize(
    "network",
    [{"maskRequestHost": "a\r\nX: y"}, {"maskRequestHost": 1}, {"allowPublicTraffic": "false"}],
)
def test_a_bad_port_setting_is_refused_by_name(gateway, network):
    reply = gateway.call("POST", "/sandboxes", {"network": network})
    assert (reply.status, next(iter(network)) in reply.text) == (400, True)


def test_the_interpreter_and_workspace_need_their_tokens_on_their_own_names(
    app, sandbox, preview_of
):
    interpreter, workspace = (preview_of(app.get_host(port)) for port in (49999, 49983))
    cell = json.dumps({"code": "import os; os.environ['E2B_SANDBOX_ID']"})
    assert interpreter.call("POST", "/execute", cell).status == 401
    headers = {"E2B-Traffic-Access-Token": app.traffic_access_token} | by_headers(sandbox, 8000)
    assert app.sandbox_id.encode() in interpreter.call("POST", "/execute", cell, headers).body

    assert workspace.call("GET", "/files?path=web_app.py").status == 401
    signed = "/files?" + urlsplit(app.download_url("web_app.py")).query
    reply = workspace.call("GET", signed)
    assert (reply.status, reply.headers["Content-Security-Policy"]) == (200, "sandbox")
    assert preview_of(sandbox.get_host(49983)).call("GET", signed).status == 401


@pytest.mark.parametrize("host", ["localhost", "sandbox.cellrun.localhost", "1-gateway.localhost"])
def test_headers_reach_a_port_but_its_response_cannot_act_on_our_origin(gateway, app, host):
    response = (
        b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: a=1\r\nETag: 7\r\n"
        b"Content-Security-Policy: default-src *\r\nAccess-Control-Allow-Origin: *\r\n\r\npage"
    )
    own = Preview(gateway, host)
    reply = own.call("POST", "/raw", response, by_headers(app, 8000))
    assert (reply.body, reply.headers["ETag"]) == (b"page", "7")
    assert reply.headers.get_all("Content-Security-Policy") == ["sandbox"]
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert {"Set-Cookie", "Access-Control-Allow-Origin"} & set(reply.headers) == set()

    listing = own.call("GET", "/sandboxes", headers=by_headers(app, 8000))
    assert json.loads(listing.body)["line"] == "GET /sandboxes HTTP/1.1"
    foreign = by_headers(app, 8000) | {"Origin": "https://example.com"}
    assert own.call("GET", "/", headers=foreign).status == 403


def test_a_plain_server_opens_no_tunnel(server):
    with socket.create_connection((server.host, server.port)) as connection:
        connection.sendall(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % server.port)
        assert connection.recv(12) == b"HTTP/1.1 404"
