"""Tests the interpreter's routes over raw HTTP: contexts, invalid requests and HTTP details."""

import json
import socket
import uuid

import pytest

from harness.client import Context


def test_health(shared_server):
    reply = shared_server.call("GET", "/health?x=1")
    assert (reply.status, reply.text) == (200, '"OK"')
    assert reply.headers["Content-Type"] == "application/json"
    assert shared_server.call("HEAD", "/health").status == 200


def test_contexts_are_listed_oldest_first(server):
    (server.cwd / "näme with space").mkdir()
    created = [
        server.call("POST", "/contexts", body).json
        for body in (None, {"language": " PyThon\r\n", "cwd": "näme with space"}, {"cwd": "/"})
    ]
    assert [context["cwd"] for context in created] == [
        str(server.cwd),
        str(server.cwd / "näme with space"),
        "/",
    ]
    default, *rest = server.contexts("python")
    assert rest == created
    for context in (default, *rest):
        assert context.keys() == {"id", "language", "cwd"}
        assert context["language"] == "python"
        assert uuid.UUID(context["id"]).version == 4
        assert Context(server, context["id"]).run("import os; os.getcwd()").text == context["cwd"]


def test_every_way_to_name_the_default_context_reaches_the_same_context(server):
    server.run("x = 1")
    default = server.contexts()[0]["id"]
    for fields in (
        {"context_id": "default"},
        {"context_id": default.upper()},
        {"language": "Python "},
        {"context_id": None, "language": "", "env_vars": None, "unknown": [10**30]},
    ):
        assert server.run("x", **fields).text == "1"
    assert len(server.contexts("python")) == 1


def test_a_deleted_default_context_is_recreated_on_demand(server):
    server.run("x = 1")
    old = Context(server, server.contexts()[0]["id"])
    old.delete()
    assert server.contexts("python") == []
    assert server.call("GET", "/health").status == 200

    streams = [server.start("'x' in dir()") for _ in range(5)]
    assert [stream.finish().text for stream in streams] == ["False"] * 5
    assert [context["id"] != old.id for context in server.contexts("python")] == [True]


def test_restart_keeps_the_id_and_the_cwd(server):
    context = server.new_context(cwd="/usr")
    context.run("import os; os.chdir('/'); x = 1")
    context.restart()
    outcome = context.run("import os; 'x' in dir(), os.getcwd()")
    assert (outcome.text, outcome.count) == ("(False, '/usr')", 1)


UNKNOWN_ID = "11111111-2222-4333-8444-555555555555"
# Each row is a method, a path, a body, the expected status and part of the expected message.
BAD_REQUESTS = [
    ("POST", "/execute", b'{"code": ', 422, "not valid JSON"),
    ("POST", "/execute", b'{"code": "\xff"}', 422, "unable to decode byte 0xff"),
    ("POST", "/execute", '{"code": "1"}'.encode("utf-16"), 422, "UTF-8"),
    ("POST", "/execute", b'{"code": "1", "x": ' + b"[" * 100_000, 422, "depth"),
    ("POST", "/execute", b"[]", 422, "not a JSON object"),
    ("POST", "/execute", b"", 422, "code is required"),
    ("POST", "/execute", {"code": 1}, 422, "code"),
    ("POST", "/execute", {"code": "", "language": 1}, 422, "language must be a string"),
    ("POST", "/execute", {"code": "", "context_id": []}, 422, "context_id must be a string"),
    ("POST", "/execute", {"code": "", "env_vars": ["A"]}, 422, "env_vars"),
    ("POST", "/execute", {"code": "", "env_vars": {"A": 1}}, 422, "value of A must be a string"),
    ("POST", "/execute", {"code": "", "env_vars": {"": "x"}}, 422, "name is empty"),
    ("POST", "/execute", {"code": "", "env_vars": {"A=B": "x"}}, 422, "holds '='"),
    ("POST", "/execute", {"code": "", "env_vars": {"A\0": "x"}}, 422, "NUL"),
    ("POST", "/execute", {"code": "", "env_vars": {"A": "x\0"}}, 422, "NUL"),
    ("POST", "/execute", {"code": "", "context_id": "a", "language": "r"}, 400, "not both"),
    (
        "POST",
        "/execute",
        {"code": "", "context_id": UNKNOWN_ID},
        404,
        f"Context {UNKNOWN_ID} not found",
    ),
    ("POST", "/execute", {"code": "", "language": "Cobol"}, 400, '"cobol"'),
    ("POST", "/contexts", {"language": "../kernels/python3"}, 400, "Known: python, "),
    ("POST", "/contexts", {"cwd": "/no/such"}, 400, '"/no/such": No such file'),
    ("POST", "/contexts", {"cwd": "/etc/passwd"}, 400, "Not a directory"),
    ("POST", "/contexts", {"cwd": "/tmp\0/x"}, 422, "cwd must be a string without NUL"),
    ("POST", f"/contexts/{UNKNOWN_ID}/restart", None, 404, f"Context {UNKNOWN_ID} not found"),
    ("DELETE", "/contexts/a%20b", None, 404, "Context a b not found"),
    ("DELETE", "/contexts/default%00", None, 404, "not found"),
    ("GET", "/nowhere", None, 404, "No route for GET /nowhere"),
    ("GET", "/execute", None, 405, "use POST"),
    ("OPTIONS", "/contexts", None, 405, "use GET, POST"),
]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    BAD_REQUESTS,
    ids=[row[4] for row in BAD_REQUESTS],
)
def test_a_bad_request_is_refused_with_its_cause(shared_server, method, path, body, status, cause):
    reply = shared_server.call(method, path, body)
    assert reply.status == status
    assert cause in reply.text
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert len(shared_server.contexts()) == 2
    assert shared_server.run("6 * 7").text == "42"


def test_a_body_may_have_a_bom_and_crlf(shared_server):
    body = b'\xef\xbb\xbf{\r\n  "code": "x = 6\\r\\nx * 7\\r\\n"\r\n}\r\n'
    assert '"text":"42"' in shared_server.call("POST", "/execute", body).text


def test_a_large_cell_runs_and_a_larger_one_is_refused(shared_server):
    assert shared_server.run(f"len('{'x' * 10_000_000}')").text == "10000000"
    assert shared_server.call("POST", "/execute", b" " * (64 * 2**20 + 1)).status == 413


def exchange(server, request):
    """Sends raw bytes, and returns all that the server sends until it closes the connection."""
    with socket.create_connection((server.host, server.port)) as connection:
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def execute_request(code, version="1.1", connection="keep-alive"):
    """Returns the bytes of a POST /execute request."""
    body = json.dumps({"code": code})
    head = (
        f"POST /execute HTTP/{version}\r\nConnection: {connection}\r\nContent-Length: {len(body)}"
    )
    return f"{head}\r\n\r\n{body}".encode()


def test_pipelined_requests_are_answered_in_order(shared_server):
    requests = (
        execute_request("print('one')")
        + execute_request("#" * 200_000)
        + execute_request("print('two')", connection="close")
    )
    replies = exchange(shared_server, requests)
    assert replies.count(b"end_of_execution") == 3
    assert replies.index(b"one") < replies.index(b"two")


def test_http_1_0_ends_the_stream_by_closing(shared_server):
    head, body = exchange(shared_server, execute_request("1", version="1.0")).split(b"\r\n\r\n")
    assert b"Content-Length" not in head
    assert body.endswith(b'{"type":"end_of_execution"}\n')
