"""Tests creates that have to wait: a full gateway, clients that leave, and repeated requests."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from e2b import RateLimitException, SandboxException
from fake_server import build_with_fake_server

from harness.gateway import checked_gateway
from harness.server import RECENT_NODE
from harness.waiting import wait_until

JS_SDK = Path(__file__).parents[1] / "js/node_modules/@e2b/code-interpreter"


def send_create(gateway, key=None, **body):
    """Sends a create, and returns its connection once the gateway has read the request."""
    connection = gateway.connect()
    headers = gateway.headers | ({"Idempotency-Key": key} if key else {})
    connection.request("POST", "/v2/sandboxes", json.dumps(body).encode(), headers)
    gateway.call("GET", "/health")
    return connection


def created_id(connection):
    reply = connection.getresponse()
    body = json.load(reply)
    connection.close()
    assert reply.status == 201, body
    return body["sandboxID"]


def live_ids(gateway):
    return [info["sandboxID"] for info in gateway.call("GET", "/sandboxes").json]


def count_running_sandboxes(gateway):
    """Counts the sandboxes in any state, by their sockets."""
    return len(list((gateway.directory / "sockets").iterdir()))


def leave(gateway, connections):
    expected = gateway.log.count("create_abandoned") + len(connections)
    for connection in connections:
        connection.close()
    wait_until(lambda: gateway.log.count("create_abandoned") == expected, "they are cancelled")


def test_creates_that_are_left_while_waiting_for_a_slot_get_no_sandbox(build):
    with checked_gateway(build, "--max-sandboxes=1", "--pool=0") as gateway:
        first = gateway.create()
        leave(gateway, [send_create(gateway) for _ in range(40)])
        first.kill()
        gateway.create()
        assert gateway.log.count("sandbox_created") == 2


def test_creates_that_are_left_before_they_are_read_take_no_spare(gateway):
    before = gateway.log.count("sandbox_created")
    gateway.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: gateway.psutil_process.status() == psutil.STATUS_STOPPED, "it has stopped")
    for _ in range(40):
        connection = gateway.connect()
        connection.request("POST", "/v2/sandboxes", b"{}", gateway.headers)
        connection.close()
    gateway.process.send_signal(signal.SIGCONT)
    with gateway.create():
        assert gateway.log.count("sandbox_created") == before + 1


@pytest.mark.parametrize("stalled", ["/health", "/envs"])
def test_a_sandbox_that_is_being_set_up_ends_when_its_client_leaves(build, tmp_path, stalled):
    must_stall = f"{stalled!r} in line and os.path.exists('/opt/sandbox/cellrun/stall')"
    answer = f"(open('/stalled', 'w'), os.read(os.pipe()[0], 1)) if {must_stall} else reply(200)"
    fake = build_with_fake_server(build, tmp_path, answer)

    def has_stalled():
        children = gateway.descendants()
        return any(os.path.exists(f"/proc/{child.pid}/root/stalled") for child in children)

    with checked_gateway(fake, "--pool=0") as gateway:
        (fake / "stall").touch()
        connections = [send_create(gateway, envVars={"A": "b"}) for _ in range(6)]
        wait_until(has_stalled, "a sandbox has reached that stage")
        leave(gateway, connections)
        wait_until(lambda: count_running_sandboxes(gateway) == 0, "no sandbox is left")
        (fake / "stall").unlink()
        gateway.create_raw()
        assert (gateway.log.count("sandbox_created"), "failed" in gateway.log) == (1, False)


def test_the_sdks_do_not_retry_when_the_gateway_is_full(build):
    script = f"""
        const {{ Sandbox }} = require({str(JS_SDK)!r});
        Sandbox.create().catch((error) => console.log(error.name));"""
    with checked_gateway(build, "--max-sandboxes=1", "--slot-wait=0.1s", "--pool=0") as gateway:
        wait_until(lambda: count_running_sandboxes(gateway) == 0, "the startup check is over")
        gateway.create()
        with pytest.raises(RateLimitException, match="--max-sandboxes"):
            gateway.create()
        assert gateway.log.count("stayed in use") == 1
        assert gateway.run_client(RECENT_NODE, "-e", script) == "RateLimitError\n"
        assert gateway.log.count("stayed in use") == 2


def test_a_repeated_create_gets_the_same_sandbox_until_that_has_ended(gateway):
    options = {"idempotency_key": "job-1", "envs": {"A": "b"}}
    with gateway.create(**options) as first, gateway.create(idempotency_key="job-2") as other:
        first.run_code("x = 5")
        assert gateway.create(**options).run_code("x").text == "5"
        assert other.sandbox_id != first.sandbox_id
        with pytest.raises(SandboxException, match=r"409.*other settings"):
            gateway.create(**options, allow_internet_access=False)
    with gateway.create(**options) as later:
        assert later.sandbox_id != first.sandbox_id
    too_long = gateway.headers | {"Idempotency-Key": "k" * 256}
    assert gateway.call("POST", "/sandboxes", {}, too_long).status == 400


def test_repeats_of_a_waiting_create_share_its_sandbox_though_the_first_client_leaves(build):
    with checked_gateway(build, "--max-sandboxes=1", "--pool=0") as gateway:
        blocker = gateway.create()
        leave(gateway, [send_create(gateway, "job")])
        first, second = send_create(gateway, "job"), send_create(gateway, "job")
        different = gateway.headers | {"Idempotency-Key": "job"}
        assert gateway.call("POST", "/sandboxes", {"timeout": 5}, different).status == 409
        first.close()
        blocker.kill()
        while_starting = send_create(gateway, "job")
        assert [created_id(second)] == [created_id(while_starting)] == live_ids(gateway)
        assert gateway.log.count("sandbox_created") == 2
