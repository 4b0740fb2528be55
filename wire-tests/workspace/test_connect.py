"""Tests the Connect protocol as clients other than the SDKs speak it, and the call StreamInput."""

import asyncio
import base64
import contextlib
import hashlib
import json
import queue
import random
import struct

import pytest
from e2b import AsyncSandbox

from harness.gateway import checked_gateway
from harness.waiting import TIMEOUT_S
from harness.workspace import RpcStream, checked_workspace, encode_envelope

FILES = "/filesystem.Filesystem/"
PROCESS = "/process.Process/"
STREAMING = {"Content-Type": "application/connect+json"}


def start(workspace, command, **fields):
    """Starts a command, and returns its stream and its pid."""
    stream = workspace.start_command(command, **fields)
    return stream, next(stream)["start"]["pid"]


def end_code(workspace, method, body, headers=STREAMING):
    """Makes a streaming call, and returns the error code in its end frame, or None."""
    with contextlib.closing(workspace.connect()) as connection:
        connection.request("POST", PROCESS + method, body, headers)
        response = connection.getresponse()
        frames = response.read().removeprefix(encode_envelope({}))
    assert (response.status, frames[0]) == (200, 2)
    return json.loads(frames[5:]).get("error", {}).get("code")


@pytest.mark.parametrize(("signal", "status"), [(9, "killed"), (15.0, "terminated")])
def test_enums_may_be_numbers_and_numbers_may_be_strings(workspace, signal, status):
    stream, pid = start(workspace, "exec sleep 600", pty={"size": {"cols": "8e1", "rows": "24"}})
    process = {"pid": str(pid), "tag": None}
    assert workspace.rpc(PROCESS + "Update", process=process, pty=None) == (200, {})
    assert workspace.rpc(PROCESS + "SendSignal", process=process, signal=2)[0] == 400
    assert workspace.rpc(PROCESS + "SendSignal", process=process, signal=signal) == (200, {})
    assert list(stream)[-1]["end"]["status"] == f"signal: {status}"


@pytest.mark.parametrize("depth", ["", "x", "1x", "-1", "1.5", "true", "null", '"1"', "4294967296"])
def test_a_string_that_is_no_valid_number_is_refused(workspace, depth):
    assert workspace.rpc(FILES + "ListDir", depth=depth)[1]["code"] == "invalid_argument"


def test_fields_may_be_in_snake_case_but_the_keys_of_maps_are_kept(workspace, directory):
    _, created = workspace.rpc(FILES + "CreateWatcher", path=str(directory), include_entry=True)
    (directory / "d").mkdir()
    _, reply = workspace.rpc(FILES + "GetWatcherEvents", watcher_id=created["watcherId"])
    assert reply["events"][0]["entry"]["name"] == "d"
    assert workspace.rpc(FILES + "RemoveWatcher", watcher_id=created["watcherId"]) == (200, {})

    process = {"cmd": "printenv", "args": ["a_b", "aB"], "envs": {"a_b": "1", "aB": "2"}}
    message = {"process": process | {"cwd": None}, "pty": None, "tag": None, "stdin": None}
    assert b"".join(RpcStream(workspace, PROCESS + "Start", message).chunks()) == b"1\n2\n"


@pytest.mark.parametrize("encoded", ["+/8=", "+/8", "-_8=", "-_8"])
def test_every_kind_of_base64_is_accepted(workspace, encoded):
    stream, pid = start(workspace, "head -c 4 | od -An -tx1")
    process, given = {"pid": str(pid)}, {"stdin": encoded, "pty": None}
    assert workspace.rpc(PROCESS + "SendInput", process=process, input=given) == (200, {})
    messages = [{"start": {"process": process}}, {"start": None, "data": {"input": given}}]
    assert end_code(workspace, "StreamInput", b"".join(map(encode_envelope, messages))) is None
    assert b"".join(stream.chunks()) == b" fb ff fb ff\n"


@pytest.mark.parametrize("method", ["List", "Start", "StreamInput"])
@pytest.mark.parametrize("codec", ["proto", "connect+proto", "grpc", "grpc-web+json", "jsonl"])
def test_another_codec_is_a_415(workspace, method, codec):
    reply = workspace.call("POST", PROCESS + method, b"", {"Content-Type": f"application/{codec}"})
    assert (reply.status, "application/json" in reply.headers["Accept-Post"]) == (415, True)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Content-Type": "Application/JSON; charset=utf-8", "Content-Encoding": "identity"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "text/plain;charset=UTF-8"},
    ],
)
def test_the_default_content_types_of_clients_mean_json(workspace, headers):
    assert workspace.call("POST", FILES + "Stat", {"path": "/"}, headers).status == 200


def test_compression_is_unimplemented(workspace):
    reply = workspace.call("POST", PROCESS + "List", b"x", {"Content-Encoding": "gzip"})
    assert (reply.status, json.loads(reply.text)["code"]) == (501, "unimplemented")
    compressed = STREAMING | {"Connect-Content-Encoding": "br"}
    for method in ("Start", "Connect", "StreamInput"):
        assert end_code(workspace, method, encode_envelope({}), compressed) == "unimplemented"
        assert end_code(workspace, method, b"\1\0\0\0\2{}") == "unimplemented"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (encode_envelope({"data": {"input": {"stdin": "eA=="}}}), "invalid_argument"),
        (encode_envelope({"start": {"process": {"pid": 1}}}), "not_found"),
        (encode_envelope({"keepalive": {}})[:-1], "invalid_argument"),
        (struct.pack(">BI", 0, 2**24 + 1), "invalid_argument"),
        (encode_envelope({"keepalive": {}}), None),
    ],
)
def test_stream_input_reports_how_it_ended(workspace, body, code):
    assert end_code(workspace, "StreamInput", body) == code


def test_the_server_stops_cleanly_while_input_is_streamed(build):
    with checked_workspace(build) as server, contextlib.closing(server.connect()) as connection:
        stream, pid = start(server, "cat")
        data = {"input": {"stdin": base64.b64encode(b"x").decode()}}
        body = encode_envelope({"start": {"process": {"pid": pid}}})
        body += encode_envelope({"data": data})
        headers = STREAMING | {"Content-Length": "9999"}
        connection.request("POST", PROCESS + "StreamInput", body, headers)
        assert "data" in next(stream)
        server.stop()
        stream.close()


@pytest.fixture(scope="module", params=["direct", "gateway"])
def sandbox(request, build, workspace):
    """An SDK sandbox, first on the workspace server and then behind a gateway."""
    if request.param == "direct":
        yield workspace.sdk
        return
    with checked_gateway(build, "--pool=0") as gateway, gateway.create() as created:
        yield created


def test_streamed_input_is_delivered_before_its_body_ends(sandbox):
    handle = sandbox.commands.run("cat", stdin=True, background=True)
    output, echoes = iter(handle), queue.Queue()

    def lines():
        for line in ("one\n", "two\n"):
            yield line
            echoes.put(next(output)[0])

    sandbox.commands.stream_input(handle.pid, lines())
    assert list(echoes.queue) == ["one\n", "two\n"]
    handle.kill()


@pytest.mark.release_only
def test_a_slow_reader_loses_none_of_a_large_streamed_input(sandbox):
    """The input is larger than the 64 MiB that a command may leave unread."""
    chunk, count = random.Random(1).randbytes(2**20), 72
    slow_reader = "for _ in $(seq 72); do head -c 1048576; sleep 0.03; done | md5sum"
    handle = sandbox.commands.run(slow_reader, stdin=True, background=True)
    sandbox.commands.stream_input(handle.pid, [chunk] * count)
    assert handle.wait().stdout.split()[0] == hashlib.md5(chunk * count).hexdigest()


def test_the_async_sdk_streams_input(workspace):
    async def use():
        commands = (await AsyncSandbox.create(**workspace.sdk_options)).commands
        output = asyncio.Queue()
        handle = await commands.run("cat", stdin=True, background=True, on_stdout=output.put_nowait)
        async with commands.stream_input(handle.pid) as stream:
            await stream.send("one")
            echo = await asyncio.wait_for(output.get(), TIMEOUT_S)
        await handle.kill()
        return echo

    assert asyncio.run(use()) == "one"
