"""Tests the gateway's API: authentication, and a sandbox's life from its creation to its end."""

import asyncio
import json
import re
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from e2b import (
    AuthenticationException,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from e2b_code_interpreter import AsyncSandbox, Sandbox
from fake_server import build_with_fake_server

from harness.gateway import cell_stdout, checked_gateway
from harness.server import RECENT_NODE
from harness.waiting import wait_until

HERE = Path(__file__).parent


@pytest.mark.host_template
def test_cells_commands_and_files_work_with_the_sandboxs_variables(gateway):
    with gateway.create(envs={"A": "é $b"}) as sandbox:
        sandbox.files.write("/app/data", "x" * 3_000_000)
        assert sandbox.files.read("/app/data") == "x" * 3_000_000
        expected = f"é $b {sandbox.sandbox_id} /home/user"
        cell = "import os; print(os.environ['A'], os.environ['E2B_SANDBOX_ID'], os.getcwd())"
        assert cell_stdout(sandbox, cell, context=sandbox.create_code_context()) == expected
        assert cell_stdout(sandbox, 'echo "$A" $E2B_SANDBOX_ID $PWD', language="bash") == expected
        assert cell_stdout(sandbox, "console.log(process.env.A)", language="js") == "é $b"
        assert (
            sandbox.commands.run('echo "$A" $E2B_SANDBOX_ID $PWD', user="root").stdout.strip()
            == expected
        )
        sandbox.run_code("kept = 5")
        with pytest.raises(TimeoutException):
            sandbox.run_code("while True: pass", timeout=0.5)
        assert sandbox.run_code("kept").text == "5"


def test_another_process_connects_using_only_the_printed_variables(gateway, sandbox):
    sandbox.run_code("x = 6")
    program = "import sys, e2b_code_interpreter as e; print(e.Sandbox.connect(sys.argv[1]).run_code('x * 7').text)"
    assert gateway.run_client(sys.executable, "-c", program, sandbox.sandbox_id) == "42\n"


def test_info_metrics_and_timeouts(gateway):
    sandbox = gateway.create(timeout=100, metadata={"a": "b"})
    info = sandbox.get_info()
    assert (info.metadata, info.state, info.memory_mb) == ({"a": "b"}, SandboxState.RUNNING, 2048)
    assert (info.template_id, info.end_at - info.started_at) == (
        "code-interpreter-v1",
        timedelta(seconds=100),
    )
    sandbox.connect(timeout=50)
    assert sandbox.get_info().end_at == info.end_at
    sandbox.connect(timeout=200)
    assert sandbox.get_info().end_at - info.end_at >= timedelta(seconds=100)

    [before] = sandbox.get_metrics()
    sandbox.run_code("held = b'x' * 50_000_000; open('f', 'wb').write(held)")
    after = wait_until(lambda: sandbox.get_metrics()[1:], "there is a second sample")[-1]
    assert after.mem_used - before.mem_used > 40e6 < after.disk_used - before.disk_used
    assert sandbox.get_metrics(end=info.started_at - timedelta(seconds=5)) == []

    sandbox.set_timeout(1)
    wait_until(lambda: not sandbox.is_running(), "the sandbox has expired")
    with pytest.raises(SandboxNotFoundException):
        sandbox.get_info()
    with pytest.raises(TimeoutException, match="not found"):
        sandbox.files.read("f")
    assert sandbox.kill() is False


def test_the_list_has_filters_and_pages(gateway):
    special_metadata = {"a b&=%+": "é &=%25+"}
    created = [
        gateway.create(template, metadata={"set": "listed"} | more)
        for template, more in [("base", {}), (None, special_metadata), (None, {})]
    ]
    ids = [sandbox.sandbox_id for sandbox in created]

    def pages(limit=None, order=None, metadata=None, **filters):
        query = SandboxQuery(metadata={"set": "listed"} | (metadata or {}), **filters)
        paginator = Sandbox.list(query, limit, order=order, **gateway.options)
        found = []
        while paginator.has_next:
            found.append([ids.index(info.sandbox_id) for info in paginator.next_items()])
        return found

    assert pages() == [[2, 1, 0]]
    assert (pages(2), pages(1, "asc")) == ([[2, 1], [0]], [[0], [1], [2]])
    assert pages(metadata=special_metadata) == [[1]]
    assert pages(template="base") == [[0]]
    assert pages(started_after=created[1].get_info().started_at) == [[2, 1]]
    assert pages(state=[SandboxState.PAUSED]) == [[]]
    assert [sandbox.kill() for sandbox in created] == [True] * 3
    assert pages() == [[]]


def test_the_list_counts_the_running_matches_on_all_pages(gateway):
    created = [gateway.create(metadata={"set": name}) for name in ("counted", "counted", "other")]

    def total(query):
        reply = gateway.call("GET", f"/v2/sandboxes?metadata=set%3Dcounted&{query}")
        return reply.headers["X-Total-Running"]

    token = gateway.call("GET", "/v2/sandboxes?metadata=set%3Dcounted&limit=1").headers[
        "X-Next-Token"
    ]
    queries = ["", "limit=1", f"nextToken={token}", "template=none", "state=paused"]
    assert list(map(total, queries)) == ["2", "2", "2", "0", None]
    assert [sandbox.kill() for sandbox in created] == [True] * 3


@pytest.mark.release_only
@pytest.mark.host_template
def test_only_the_newer_list_route_stops_at_100(build, tmp_path):
    fake = build_with_fake_server(build, tmp_path, "reply(200)")
    with checked_gateway(fake, "--pool=0") as gateway, ThreadPoolExecutor(3) as clients:
        list(clients.map(lambda _: gateway.create_raw(), range(101)))
        old, new = gateway.call("GET", "/sandboxes"), gateway.call("GET", "/v2/sandboxes")
        assert (len(old.json), "X-Next-Token" in old.headers) == (101, False)
        assert (len(new.json), new.headers["X-Total-Running"]) == (100, "101")


def test_metrics_of_several_sandboxes_come_in_one_call(gateway, sandbox):
    with gateway.create() as other:
        ids = [sandbox.sandbox_id, other.sandbox_id]
        reply = gateway.call("GET", f"/sandboxes/metrics?sandbox_ids={','.join(ids * 2)}%2Cgone")
        assert [reply.text.count(name) for name in (*ids, "gone")] == [1, 1, 0]
        [first, *_] = gateway.call("GET", f"/sandboxes/{ids[1]}/metrics").json
        assert (reply.json["sandboxes"][ids[1]], first["memUsed"] > 0) == (first, True)
    for query in ("", "sandbox_ids=" + ",".join(map(str, range(101)))):
        assert gateway.call("GET", f"/sandboxes/metrics?{query}").status == 400


@pytest.mark.parametrize("work", ["cell", "command"])
def test_killing_a_busy_sandbox_raises_the_sdks_timeout_error(gateway, work):
    async def use():
        sandbox = await AsyncSandbox.create(**gateway.options)
        started = asyncio.Event()
        run, code = {
            "cell": (sandbox.run_code, "import time; print(flush=True); time.sleep(600)"),
            "command": (sandbox.commands.run, "echo; sleep 600"),
        }[work]
        running = asyncio.create_task(run(code, on_stdout=lambda _: started.set()))
        await started.wait()
        assert await sandbox.kill()
        with pytest.raises(TimeoutException, match="killed"):
            await running

    asyncio.run(use())


def test_a_sandbox_ends_when_its_server_stops(sandbox):
    with pytest.raises(SandboxException):
        sandbox.commands.run("kill 1; sleep 600", user="root")
    wait_until(lambda: not sandbox.is_running(), "the sandbox is gone")


def test_an_unsupported_feature_is_named_in_the_error_with_an_alternative(gateway):
    for path, advice in {"/default-templates": "templates.md", "/v9/new": "gateway.md"}.items():
        reply = gateway.call("POST", path, {})
        assert (reply.status, path in reply.text, advice in reply.text) == (501, True, True)
    with pytest.raises(SandboxException, match=r"no template mine; .* code-interpreter-v1, base"):
        gateway.create("mine")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{", "not valid JSON"),
        ({"timeout": "60"}, "timeout must be"),
        ({"timeout": -1}, "timeout must be"),
        ({"metadata": {"a": 1}}, "metadata"),
        ({"envVars": {"a=b": "c"}}, "envVars"),
        ({"allow_internet_access": "false"}, "true or false"),
    ],
    ids=str,
)
def test_an_invalid_create_request_is_refused_with_its_cause(gateway, body, message):
    reply = gateway.call("POST", "/sandboxes", body)
    assert (reply.status, json.loads(reply.text)["code"]) == (400, 400)
    assert message in reply.text


def test_the_key_and_each_token_guard_their_own_routes(gateway):
    mine = gateway.create_raw(
        secure=False, autoPause=True, novel=1, network={"allowPublicTraffic": True}
    )
    other = gateway.create_raw(templateID=" Base ")
    assert mine["domain"] == f"cellrun.localhost:{gateway.port}"
    assert re.fullmatch("e2b_[0-9a-f]{40}", gateway.key)
    right, others = gateway.sandbox_client(mine).headers, gateway.sandbox_client(other).headers

    def statuses(**changes):
        headers = {name: value for name, value in (right | changes).items() if value}
        routes = [
            ("GET", "/contexts"),
            ("POST", "/process.Process/List"),
            ("GET", "/files?path=/etc/hosts"),
            ("GET", "/health"),
            ("GET", "/v2/sandboxes"),
        ]
        return [gateway.call(method, path, headers=headers).status for method, path in routes]

    assert statuses() == [200, 200, 200, 200, 401]
    for name, expected in [
        ("E2B-Traffic-Access-Token", [401, 200, 200]),
        ("X-Access-Token", [200, 401, 401]),
    ]:
        assert statuses(**{name: None})[:3] == statuses(**{name: others[name]})[:3] == expected
    assert statuses(**{"E2b-Sandbox-Id": "gone"}) == [502, 502, 502, 502, 401]
    assert statuses(Origin="https://page.example") == statuses(Host="page.example") == [403] * 5
    with pytest.raises(AuthenticationException):
        Sandbox.create(**gateway.options | {"api_key": "e2b_0000"})
    for record in (mine, other):
        assert gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}").status == 204


def test_a_signed_url_is_routed_to_its_sandbox(sandbox):
    headers = {"Content-Type": "application/octet-stream"}
    urllib.request.urlopen(urllib.request.Request(sandbox.upload_url("a b"), b"x", headers)).close()
    url = sandbox.download_url("a b", use_signature_expiration=60)
    with urllib.request.urlopen(url) as reply:
        assert reply.read() == b"x"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(url.replace("a%20b", "other"))


def test_a_slow_client_gets_all_output_without_the_gateway_buffering_it(gateway):
    record = gateway.create_raw()
    inside = gateway.sandbox_client(record)
    before = gateway.psutil_process.memory_info().rss
    unread = inside.start("for _ in range(40): print('x' * 999_999)")
    wait_until(lambda: inside.run("1", context_id="default").error is None, "the cell is over")
    assert gateway.psutil_process.memory_info().rss - before < 20e6
    assert len(unread.finish().stdout) == 40_000_000
    gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}")


def test_javascript_sdk(gateway):
    report = gateway.run_client(
        RECENT_NODE,
        "--test",
        "--test-force-exit",
        "--test-reporter=tap",
        HERE.parent / "js/gateway.test.js",
    )
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


def test_at_the_sandbox_limit_a_create_fails_after_the_slot_wait(build):
    with checked_gateway(build, "--max-sandboxes=1", "--slot-wait=0.1s", "--pool=0") as gateway:
        create = partial(gateway.call, "POST", "/v2/sandboxes", {})
        wait_until(lambda: create().status == 201, "the startup check has freed the slot")
        refused = create()
        assert (refused.status, "--max-sandboxes" in refused.text) == (429, True)


def test_at_the_sandbox_limit_a_create_waits_for_a_slot(build):
    with checked_gateway(build, "--max-sandboxes=1", "--pool=0") as gateway:
        first = gateway.create_raw()
        abandoned = gateway.connect()
        abandoned.request("POST", "/v2/sandboxes", "{}", gateway.headers)
        abandoned.close()
        gateway.call("DELETE", f"/sandboxes/{first['sandboxID']}")
        wait_until(lambda: "abandoned" in gateway.log, "the slot of a client that left is free")

        second = gateway.create_raw(timeout=1)
        assert gateway.create_raw()["sandboxID"] != second["sandboxID"]


@pytest.mark.release_only
@pytest.mark.host_template
def test_concurrent_jobs_each_get_a_clean_sandbox(build):
    """The benchmark `jobs` runs this scenario at full size."""

    def job(number):
        with gateway.create(envs={"N": str(number)}) as sandbox:
            return cell_stdout(
                sandbox, "import os; print(os.environ['N'], os.listdir()); os.mknod('used')"
            )

    with checked_gateway(build, "--max-sandboxes=4") as gateway, ThreadPoolExecutor(8) as clients:
        assert list(clients.map(job, range(16))) == [f"{number} []" for number in range(16)]


@pytest.mark.release_only
@pytest.mark.host_template
def test_the_grading_example(build):
    example = HERE.parents[1] / "examples/grade_submissions.py"
    with checked_gateway(build, "--memory-mb=160", "--max-output-mb=1", "--pool=0") as gateway:
        report = gateway.run_client(sys.executable, example, "7", "6")
    assert report.splitlines() == [
        "student-00: took too long",
        "student-01: ran out of memory",
        "student-02: FileNotFoundError",
        "student-03: OSError",
        "student-04: wrong",
        "student-05: OutputLimitExceeded",
        "1 of 7 passed",
    ]
