"""Tests requests whose bodies are large enough to be parsed and signed on worker threads."""

import json
import select
from pathlib import Path

import pytest

from harness.waiting import wait_until

TEXT = 'é\t"\\😀x' * 40_000
SLOW_TO_PARSE = {"ignored": [0] * 1_000_000}


def send(server, path, **body):
    """Sends a POST, and returns its connection once the server has read all of the request."""
    connection = server.connect()
    connection.request("POST", path, json.dumps(body))
    port = f":{connection.sock.getsockname()[1]:04X}"

    def is_read():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        ours = [row for row in rows if row[1].endswith(port) or row[2].endswith(port)]
        return all(row[4] == "00000000:00000000" for row in ours) or has_reply(connection)

    wait_until(is_read, "the server has read the request")
    return connection


def has_reply(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


def test_large_code_variables_and_stdin_arrive_whole(any_kernel):
    code = f"import os; text = {TEXT!r}; text == os.environ['A'] == input(), input()"
    outcome = any_kernel.run(code, env_vars={"A": TEXT}, stdin=f"{TEXT}\nnext")
    assert outcome.text == "(True, 'next')"

    stream = any_kernel.start("input() == text", allow_stdin=True)
    stream.read_until("input_request")
    assert any_kernel.post("input", value=TEXT).status == 200
    assert stream.finish().text == "True"


def test_a_large_completion_and_inspection_are_answered(python):
    code = "#" * 200_000 + "\nzip"
    assert "zip" in python.post("complete", code=code).json["matches"]
    assert python.post("inspect", code=code).json["found"]


@pytest.mark.parametrize(
    ("fields", "status"),
    [({"code": 1}, 422), ({"context_id": "none"}, 404), ({"language": "?"}, 400)],
)
def test_a_large_body_is_refused_like_a_small_one(shared_server, fields, status):
    assert shared_server.call("POST", "/execute", {"code": TEXT} | fields).status == status
    assert shared_server.call("POST", "/execute", "{" + " " * 200_000).status == 422


def test_only_the_same_context_waits_for_a_large_body(server):
    other = server.new_context()
    default_id = server.contexts("python")[0]["id"]
    large = send(server, "/execute", code="order = [1]", ignored=[0] * 5_000_000)
    assert other.run("1").text == "1"
    assert not has_reply(large)

    small = send(server, "/execute", code="order.append(2)", context_id=default_id.upper())
    fork = server.call("POST", "/contexts/default/fork").json["id"]
    assert server.run("order", context_id=fork).text == "[1, 2]"
    for connection in (large, small):
        connection.close()


@pytest.mark.parametrize("ending", ["disconnect", "delete", "shutdown"])
def test_a_large_request_can_be_cut_short(server, ending):
    context = server.new_context()
    large = send(server, "/execute", code="1", context_id=context.id, **SLOW_TO_PARSE)
    if ending == "disconnect":
        large.close()
        assert context.run("2").text == "2"
    elif ending == "delete":
        context.delete()
        assert large.getresponse().status in (200, 404)
    else:
        server.process.terminate()
        assert server.process.wait() == 0
    large.close()
