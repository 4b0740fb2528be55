"""HTTP as real clients and proxies speak it, both to a server and through the gateway.

The parsing of single messages is tested in common/http/tests.
"""

import contextlib
import gzip
import hashlib
import json
import os
import socket
import subprocess

import pytest

from harness.client import Client
from harness.gateway import checked_gateway
from harness.nginx import nginx
from harness.prerequisites import require_root
from harness.processes import named
from harness.waiting import TIMEOUT_S, wait_until
from harness.workspace import checked_workspace, encode_envelope

OCTET_STREAM = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=BOUNDARY"}
MIB = 2**20


@contextlib.contextmanager
def open_front(build, kind, *arguments):
    """Yields a client with the right tokens. Its `processes` are those that carry its requests."""
    if kind == "server":
        with checked_workspace(build, "--token=secret", *arguments, token="secret") as server:
            client = Client(server.host, server.port)
            client.headers, client.processes = server.headers, [server.psutil_process]
            yield client
        return
    with checked_gateway(build, "--pool=0", *arguments) as gateway:
        client = gateway.sandbox_client(gateway.create_raw())
        client.processes = [gateway.psutil_process]

        def find_server():
            return named(gateway.descendants(), "cellrun")

        wait_until(lambda: len(find_server()) == 1, "the start-up check's sandbox has ended")
        client.processes += find_server()
        yield client


@pytest.fixture(scope="module", params=["server", "gateway"])
def front(request, build):
    with open_front(build, request.param) as client:
        yield client


class RawConnection(contextlib.AbstractContextManager):
    """A socket that sends exactly what a test gives it."""

    def __init__(self, client):
        self.client = client
        self.socket = socket.create_connection((client.host, client.port), TIMEOUT_S)
        self.reader = self.socket.makefile("rb")

    def __exit__(self, *details):
        self.reader.close()
        self.socket.close()

    def send_head(self, method, target, headers, version="1.1"):
        lines = [f"{method} {target} HTTP/{version}"]
        lines += [f"{name}: {value}" for name, value in (self.client.headers | headers).items()]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())

    def read_head(self):
        """Returns the status and the headers of the next reply."""
        status = int(self.reader.readline().split()[1])
        lines = iter(lambda: self.reader.readline().decode().strip(), "")
        return status, dict(line.split(": ", 1) for line in lines)

    def read_reply(self):
        """Returns the status and the text of the next reply, which must have a length."""
        status, headers = self.read_head()
        return status, self.reader.read(int(headers.get("Content-Length", 0))).decode()


def shell(client, command):
    """Returns what a shell command prints in the client's workspace."""
    return client.run(f"import subprocess; print(subprocess.getoutput({command!r}))").stdout.strip()


def peak_rss_mib(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def form_part(name):
    disposition = f'Content-Disposition: form-data; name="file"; filename="{name}"'
    return f"\r\n--BOUNDARY\r\n{disposition}\r\n\r\n".encode()


FORM_END = b"\r\n--BOUNDARY--\r\n"


@pytest.mark.parametrize("expectation", [{}, {"Expect": "100-continue"}], ids=["plain", "expect"])
@pytest.mark.parametrize(
    ("target", "length", "has_token", "status", "cause"),
    [
        ("/execute", 200 * MIB, False, 401, "missing"),
        ("/files?path=f", 200 * MIB, False, 401, "missing"),
        ("/nowhere", 200 * MIB, True, 404, "No route"),
        ("/execute", 64 * MIB + 1, True, 413, "--max-body-mb"),
        ("/files?path=f", 2**60, True, 507, "No space left"),
        ("/files?path=.", 200 * MIB, True, 400, "a directory"),
    ],
)
def test_a_request_is_refused_on_its_head(
    front, expectation, target, length, has_token, status, cause
):
    client = Client(front.host, front.port)
    client.headers = {
        name: value for name, value in front.headers.items() if has_token or name.endswith("-Id")
    }
    with RawConnection(client) as raw:
        raw.send_head("POST", target, OCTET_STREAM | expectation | {"Content-Length": length})
        got_status, text = raw.read_reply()
    assert (got_status, cause in text) == (status, True), text


def test_the_route_that_needs_no_token_keeps_no_body(front):
    with RawConnection(front) as raw:
        raw.send_head("GET", "/health", {"Content-Length": 60 * MIB})
        assert raw.read_reply() == (200, '"OK"')


def test_the_control_plane_checks_its_key_and_its_limit_on_the_head(build):
    with checked_gateway(build, "--pool=0") as gateway, RawConnection(gateway) as raw:
        raw.send_head("POST", "/sandboxes", {"X-API-Key": "wrong", "Content-Length": MIB})
        assert raw.read_reply()[0] == 401
        with RawConnection(gateway) as large:
            large.send_head("POST", "/sandboxes", {"Content-Length": MIB + 1})
            assert large.read_reply() == (413, '{"code":413,"message":"The body is over 1 MiB"}')


def test_a_client_that_sends_a_whole_refused_body_first_still_gets_the_reason(front):
    reply = front.call("POST", "/files?path=.", bytes(40 * MIB), front.headers | OCTET_STREAM)
    assert (reply.status, "a directory" in reply.text) == (400, True)


@pytest.mark.parametrize("kind", ["server", "gateway"])
def test_the_upload_limit_is_named_whether_or_not_the_length_is_announced(build, kind):
    with open_front(build, kind, "--max-upload-mb=1") as client:
        for body in (bytes(MIB + 1), iter([bytes(MIB), b"x"])):
            reply = client.call("POST", "/files?path=f", body, client.headers | OCTET_STREAM)
            assert (reply.status, "1 MiB (--max-upload-mb)" in reply.text) == (413, True)
        headers = client.headers | OCTET_STREAM
        assert client.call("POST", "/files?path=f", bytes(MIB), headers).status == 200


@pytest.mark.parametrize("target", ["/files?path=continued", "/envs"])
def test_an_acceptable_head_gets_100_continue(front, target):
    with RawConnection(front) as raw:
        raw.send_head(
            "POST", target, OCTET_STREAM | {"Expect": "100-continue", "Content-Length": 2}
        )
        assert raw.read_reply() == (100, "")
        raw.socket.sendall(b"{}")
        assert raw.read_reply()[0] == 200


@pytest.mark.release_only
@pytest.mark.parametrize("encoding", ["raw", "form", "gzip"])
def test_a_large_upload_takes_little_memory(front, encoding):
    block, count = os.urandom(1024) * 1024, 300
    pieces, headers = [block] * count, OCTET_STREAM
    if encoding == "form":
        pieces, headers = [form_part("large"), *pieces, FORM_END], FORM
    elif encoding == "gzip":
        pieces, headers = [gzip.compress(block)] * count, headers | {"Content-Encoding": "gzip"}
    reply = front.call("POST", "/files?path=large", iter(pieces), front.headers | headers)
    assert reply.status == 200, reply.text

    digest = hashlib.md5()
    for _ in range(count):
        digest.update(block)
    assert shell(front, "md5sum <large; rm large").split()[0] == digest.hexdigest()
    assert max(map(peak_rss_mib, front.processes)) < 32


@pytest.mark.parametrize("file_count", [1, 100])
def test_a_form_changes_nothing_until_it_has_all_arrived(front, file_count):
    require_root()  # A server that holds a secret hides its descriptors from other users.
    directory = shell(front, "mktemp -d -p .")
    parts = [form_part(f"{directory}/new/{number}") + b"x" for number in range(file_count)]
    body = b"".join(parts) + FORM_END
    with RawConnection(front) as raw:
        raw.send_head("POST", "/files", FORM | {"Content-Length": len(body)})
        raw.socket.sendall(body[:-1])
        wait_until(lambda: has_file_open_in(front, directory), "the upload has begun")
        assert shell(front, f"ls {directory}") == ""
    wait_until(lambda: not has_file_open_in(front, directory), "the upload has been discarded")
    wait_until(lambda: shell(front, f"ls -A {directory}") == "", "no temporary file is left")

    assert len(front.call("POST", "/files", body, front.headers | FORM).json) == file_count
    assert shell(front, f"ls -A {directory}; cat {directory}/new/*") == "new\n" + "x" * file_count


def has_file_open_in(client, directory):
    """Returns whether the server that writes the client's files has one open in `directory`."""
    listing = subprocess.getoutput(f"ls -l /proc/{client.processes[-1].pid}/fd")
    return f"{directory.removeprefix('.')}/" in listing


def test_pipelined_requests_of_every_kind_are_answered_in_order(front):
    with RawConnection(front) as raw:
        raw.send_head("POST", "/files?path=é", OCTET_STREAM | {"Transfer-Encoding": "chunked"})
        raw.socket.sendall(b"2;name=value\r\nab\r\n1\r\nc\r\n0\r\nTrailer: x\r\n\r\n\r\n")
        raw.send_head("HEAD", "/files?path=%C3%A9", {})
        raw.send_head("GET", "/files?path=%C3%A9", {"Connection": "TE, close", "TE": "trailers"})
        assert json.loads(raw.read_reply()[1])[0]["name"] == "é"
        status, headers = raw.read_head()
        assert (status, headers["Content-Length"]) == (200, "3")
        assert (raw.read_reply(), raw.reader.read()) == ((200, "abc"), b"")


def test_http_1_0_gets_a_stream_that_ends_with_the_connection(front):
    body = b'{"code": "print(7)"}'
    with RawConnection(front) as raw:
        raw.send_head("POST", "/execute", {"Content-Length": len(body)}, version="1.0")
        raw.socket.sendall(body)
        assert "Transfer-Encoding" not in raw.read_head()[1]
        events = [json.loads(line)["type"] for line in raw.reader]
    assert events == ["number_of_executions", "stdout", "end_of_execution"]


def test_ambiguous_framing_is_refused(front):
    with RawConnection(front) as raw:
        raw.send_head("POST", "/execute", {"Content-Length": 5, "Transfer-Encoding": "chunked"})
        assert (raw.read_reply()[0], raw.reader.read()) == (400, b"")


@pytest.mark.parametrize("kind", ["server", "gateway"])
def test_slow_heads_and_idle_bodies_have_deadlines_and_other_waits_do_not(build, kind):
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(
            open_front(build, kind, "--header-timeout=1s", "--body-timeout=1s")
        )
        kept, typing, silent, slow, cell, upload = (
            stack.enter_context(RawConnection(client)) for _ in range(6)
        )
        kept.send_head("GET", "/health", {})
        typing.send_head(
            "POST",
            "/process.Process/StreamInput",
            {"Content-Type": "application/connect+json", "Transfer-Encoding": "chunked"},
        )
        slow.socket.sendall(b"GET /health HTTP/1.1\r\nHost: loc")
        cell.send_head("POST", "/execute", {"Content-Length": 9})
        upload.send_head("POST", "/files?path=stalled", OCTET_STREAM | {"Content-Length": 9})
        assert kept.read_reply()[0] == 200

        assert slow.read_reply() == (408, "The headers took over 1 s (--header-timeout)")
        for raw in (cell, upload):
            assert raw.read_reply() == (408, "No more of the body came for 1 s (--body-timeout)")
        assert silent.reader.read() == b""
        assert client.run("__import__('time').sleep(1.2); 1").text == "1"

        kept.send_head("GET", "/files?path=stalled", {})
        assert kept.read_reply()[0] == 404
        keepalive = encode_envelope({"keepalive": {}})
        typing.socket.sendall(b"%x\r\n%s\r\n0\r\n\r\n" % (len(keepalive), keepalive))
        assert typing.read_reply() == (200, "\0\0\0\0\2{}\2\0\0\0\2{}")


@pytest.fixture
def behind_nginx(front, tmp_path):
    """A client of a stock nginx, whose only setting is where to pass requests."""
    with nginx(tmp_path, f"location / {{ proxy_pass http://127.0.0.1:{front.port}; }}") as port:
        client = Client("127.0.0.1", port)
        client.headers = front.headers
        yield client


def test_behind_nginx_a_cell_streams_and_a_disconnect_interrupts_it(behind_nginx):
    stream = behind_nginx.start("print('early'); __import__('time').sleep(600)")
    assert stream.read_until("stdout")["text"] == "early\n"
    stream.disconnect()
    assert behind_nginx.run("1 + 1").text == "2"


def test_behind_nginx_a_command_streams_and_files_round_trip(behind_nginx):
    process = {"cmd": "/bin/sh", "args": ["-c", "until test -e go; do sleep 0.01; done; rm go"]}
    connection = behind_nginx.connect()
    headers = behind_nginx.headers | {"Content-Type": "application/connect+json"}
    connection.request(
        "POST", "/process.Process/Start", encode_envelope({"process": process}), headers
    )
    response = connection.getresponse()
    assert b'{"event":{"start":' in response.read(23)

    headers = behind_nginx.headers | OCTET_STREAM
    assert behind_nginx.call("POST", "/files?path=kept", b"x" * 900_000, headers).status == 200
    assert behind_nginx.call("GET", "/files?path=kept").text == "x" * 900_000
    assert behind_nginx.call("POST", "/files?path=go", b"", headers).status == 200
    assert b"exit status 0" in response.read()
    connection.close()
