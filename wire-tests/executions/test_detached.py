"""Executions: detached cells, replaying their events, retries, and the limits on what is kept."""

import json
import subprocess

import pytest

from harness.client import Stream
from harness.server import checked_server
from harness.waiting import wait_until

# Prints, waits for the test to call POST /input, and prints again.
WAITS = "print('before', flush=True); input(); print('after')"


def record_of(client, stream):
    return client.call("GET", stream.path).json


def wait_for_end(client, stream):
    wait_until(lambda: record_of(client, stream)["state"] == "ended", "the cell has ended")
    return record_of(client, stream)


def numbered(events):
    return [event for event in events if event["type"] != "keepalive"]


def test_a_plain_cell_has_an_id_and_a_record_but_no_seq_and_no_kept_events(shared_server, python):
    stream = python.start("1 / 0")
    assert [event for event in stream.finish().events if "seq" in event] == []
    record = record_of(shared_server, stream)
    assert record["created_at"] <= record["ended_at"]
    expected = {"context_id": python.id, "detached": False, "state": "ended", "outcome": "error"}
    assert expected.items() <= record.items()
    assert record["id"] in [each["id"] for each in shared_server.call("GET", "/executions").json]
    reply = shared_server.call("GET", f"{stream.path}/events")
    assert (reply.status, "detach" in reply.text) == (410, True)


def check_a_cell_outlives_its_client(client):
    first = client.start(WAITS, detach=True, allow_stdin=True)
    prompt = first.read_until("input_request")
    first.disconnect()
    whole, rest = client.attach(first), client.attach(first, after=prompt["seq"])
    assert record_of(client, first)["state"] == "running"
    client.call("POST", "/contexts/default/input", {"value": ""})
    events = numbered(whole.finish().events)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert numbered(first.events + rest.finish().events) == events
    late = client.attach(first, after=0).finish()
    assert (late.events, late.stdout, late.error) == (events, "before\nafter\n", None)
    assert client.attach(first, after=len(events)).read() is None


def test_a_detached_cell_outlives_its_client_and_has_any_number_of_readers(shared_server):
    check_a_cell_outlives_its_client(shared_server)


def test_a_detached_cell_works_through_the_gateway(sandbox):
    check_a_cell_outlives_its_client(sandbox)


def test_interrupt_and_delete_reach_only_their_own_execution(shared_server, python):
    running = python.start(WAITS, detach=True, allow_stdin=True)
    running.read_until("input_request")
    queued, deleted = python.start("x = 1", detach=True), python.start("x = 2")
    assert record_of(shared_server, queued)["state"] == "queued"
    assert shared_server.call("POST", f"{queued.path}/interrupt").json is None
    assert shared_server.call("DELETE", deleted.path).json is None
    assert [each.finish().error["name"] for each in (queued, deleted)] == ["Interrupted"] * 2
    assert record_of(shared_server, queued)["outcome"] == "interrupted"
    assert record_of(shared_server, running)["state"] == "running"

    assert shared_server.call("DELETE", running.path).json is None
    assert running.finish().error["name"] == "KeyboardInterrupt"
    assert [shared_server.call("GET", each.path).status for each in (running, deleted)] == [404] * 2
    assert shared_server.call("POST", f"{queued.path}/interrupt").json is None
    assert python.run("x").error["name"] == "NameError"


def test_a_detached_cell_is_interrupted_after_its_time_without_a_reader(shared_server, python):
    stream = python.start(WAITS, detach=True, detach_timeout_ms=50, allow_stdin=True)
    stream.read_until("input_request")
    stream.disconnect()
    assert wait_for_end(shared_server, stream)["outcome"] == "disconnected"
    assert shared_server.attach(stream).finish().error["name"] == "KeyboardInterrupt"


@pytest.mark.parametrize("client", ["shared_server", "sandbox"])
def test_a_retry_with_the_same_key_attaches(request, client):
    client = request.getfixturevalue(client)
    headers = client.headers | {"Idempotency-Key": "first try"}
    body = {"code": "runs = globals().get('runs', 0) + 1; input(); runs", "allow_stdin": True}
    first = Stream(client.connect(), body, headers)
    first.read_until("input_request")
    second = Stream(client.connect(), dict(reversed(body.items())), headers)
    first.disconnect()
    client.call("POST", "/contexts/default/input", {"value": ""})
    assert (second.path, second.finish().text) == (first.path, "1")
    assert Stream(client.connect(), body, headers).finish().text == "1"
    reply = client.call("POST", "/execute", {"code": "other"}, headers)
    assert (reply.status, "another request" in reply.text) == (422, True)


def test_a_key_alone_does_not_detach(shared_server, python):
    body = {"code": WAITS, "allow_stdin": True, "context_id": python.id}
    stream = Stream(shared_server.connect(), body, {"Idempotency-Key": python.id})
    stream.read_until("input_request")
    stream.disconnect()
    assert wait_for_end(shared_server, stream)["outcome"] == "disconnected"


def read_sse(client, url, **headers):
    """Returns the status, and the id and the event of each message."""
    reply = client.call("GET", url, None, {"Accept": "text/event-stream", **headers})
    messages = [each.split("\n") for each in reply.text.split("\n\n")[:-1]]
    assert reply.status != 200 or reply.headers["Content-Type"] == "text/event-stream"
    return reply.status, [(id, json.loads(data.removeprefix("data: "))) for id, data in messages]


def check_signed_urls(client):
    stream, other = client.start("print('ü')", detach=True), client.start("", detach=True)
    events = [(f"id: {event['seq']}", event) for event in stream.finish().events]
    other.finish()
    url = stream.headers["X-Events-Url"]
    assert record_of(client, stream)["events_url"] == url
    assert read_sse(client, url) == (200, events)
    assert read_sse(client, f"{url}&after=0", **{"Last-Event-ID": "2"}) == (200, events[2:])
    assert read_sse(client, url, **{"Last-Event-ID": str(len(events))}) == (204, [])

    for wrong in (url.replace(stream.path, other.path), url.replace("signature=", "signature=0")):
        assert read_sse(client, wrong)[0] == 401
    for method, path in (("GET", stream.path), ("DELETE", stream.path)):
        assert client.call(method, f"{path}?{url.split('?')[1]}", None, {}).status in (400, 401)


def test_a_signed_url_gives_only_its_own_events_as_sse(build):
    with checked_server(build, "--token=secret", token="secret") as server:
        check_signed_urls(server)


def test_a_signed_url_works_through_the_gateway(sandbox):
    check_signed_urls(sandbox)


@pytest.mark.parametrize(
    ("query", "header"), [("?after=-1", ""), ("?after=x", ""), ("?after=9", ""), ("", "1x")]
)
def test_a_position_that_cannot_be_is_refused(shared_server, python, query, header):
    stream = python.start("", detach=True)
    stream.finish()
    reply = shared_server.call(
        "GET", f"{stream.path}/events{query}", None, {"Last-Event-ID": header}
    )
    assert reply.status == 400, reply.text


def flood(megabytes):
    return f"for n in range({megabytes * 10}): print(str(n).rjust(99_999), flush=True)"


def test_past_the_memory_limit_the_largest_log_loses_its_start_and_readers_are_told(build):
    with checked_server(build, "--max-kept-mb=1") as server:
        small = server.start("print('small')", detach=True)
        small.finish()
        large = server.start("input()\n" + flood(5), detach=True, allow_stdin=True)
        large.read_until("input_request")
        large.disconnect()
        server.call("POST", "/contexts/default/input", {"value": ""})
        record = wait_for_end(server, large)
        assert server.call("GET", f"{large.path}/events?after=2").status == 410
        lost, *rest = server.attach(large).finish().events
        assert lost == {
            "type": "events_lost",
            "count": record["first_seq"] - 1,
            "seq": record["first_seq"] - 1,
        }
        assert [event["seq"] for event in rest] == list(
            range(record["first_seq"], record["last_seq"] + 1)
        )
        assert 500_000 < len(json.dumps(rest)) < 1_100_000
        assert server.attach(small).finish().stdout == "small\n"


def test_a_cell_waits_for_a_connected_reader_rather_than_lose_its_events(build):
    with checked_server(build, "--max-kept-mb=1") as server:
        stream = server.start(flood(30), detach=True)
        seen = []
        wait_until(
            lambda: (
                seen.append(record_of(server, stream))
                or (seen[-1]["first_seq"] > 1 and seen[-5:] == seen[-1:] * 5)
            ),
            "the cell waits",
        )
        assert seen[-1]["state"] == "running"
        assert stream.finish().stdout.split() == [str(n) for n in range(300)]


@pytest.mark.release_only
def test_a_reader_that_has_stopped_does_not_hold_a_detached_cell_for_ever(build):
    with checked_server(build, "--max-kept-mb=1") as server:
        stream = server.start(flood(30), detach=True)
        assert wait_for_end(server, stream)["outcome"] == "ok"
        outcome = stream.finish()
        [lost] = outcome.events_of("events_lost")
        assert len(numbered(outcome.events)) - 1 + lost["count"] == outcome.events[-1]["seq"]


def test_a_stalled_reader_does_not_let_other_cells_pass_the_memory_limit(build):
    with checked_server(build, "--max-kept-mb=4") as server:
        stalled = Stream(server.connect(), {"code": flood(30)}, {"Idempotency-Key": "held"})
        wait_until(lambda: record_of(server, stalled)["first_seq"] > 1, "the memory is full")
        other = server.start(
            "input()\n" + flood(2),
            context_id=server.call("POST", "/contexts", {}).json["id"],
            detach=True,
            allow_stdin=True,
        )
        other.read_until("input_request")
        other.disconnect()
        server.call(
            "POST", f"/contexts/{record_of(server, other)['context_id']}/input", {"value": ""}
        )
        assert wait_for_end(server, other)["first_seq"] > 1
        assert stalled.finish().stdout.split() == [str(n) for n in range(300)]


def test_executions_expire_by_count_and_by_age(build):
    with checked_server(build, "--max-kept-executions=2") as server:
        streams = [server.start("", detach=True) for _ in range(3)]
        for stream in streams:
            stream.finish()
        for _ in range(110):
            server.run("")
        for _ in range(3):
            server.run("", detach=True, detach_timeout_ms=1000)
        assert [server.call("GET", stream.path).status for stream in streams] == [404, 200, 200]
        assert len(server.call("GET", "/executions").json) == 104
    with checked_server(build, "--execution-retention=50ms") as server:
        server.run("", detach=True)
        wait_until(lambda: server.call("GET", "/executions").json == [], "it has expired")


def test_readers_learn_that_the_server_stops(build):
    with checked_server(build) as server:
        stream = server.start(WAITS, detach=True, allow_stdin=True)
        stream.read_until("input_request")
        reader = server.attach(stream)
        server.stop()
        assert [each.finish().error["name"] for each in (stream, reader)] == ["ServerStopping"] * 2


def test_the_command_line_detaches_lists_attaches_and_interrupts(build, server):
    def cellrun(*arguments):
        command = [build / "cellrun", *arguments, "--url", server.url]
        return subprocess.run(command, capture_output=True, text=True)

    done = cellrun("exec", "--detach", "-c", "print('hi'); raise SystemExit(3)").stdout.strip()
    attached = cellrun("attach", f" {done.upper()}")
    assert (attached.returncode, attached.stdout) == (3, "hi\n")
    endless = cellrun("exec", "--detach", "-l", "bash", "-c", "sleep 600").stdout.strip()
    assert [line.split()[0] for line in cellrun("attach").stdout.splitlines()] == [done, endless]
    assert "Interrupted" in cellrun("attach", "--interrupt", endless).stderr
    assert "not found" in cellrun("attach", "nothing").stderr
