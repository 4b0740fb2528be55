"""Tests that the gateway names the true cause when it cannot start or reach a sandbox."""

import contextlib
import itertools
import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from fake_server import build_with_fake_server

from harness.gateway import checked_gateway, gateway_command
from harness.server import RECENT_NODE
from harness.waiting import TIMEOUT_S, wait_until

HERE = Path(__file__).parent
FAILURES = pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("reply(507, 'no room')", "with HTTP 507: no room"),
        ("b'nonsense\\r\\n\\r\\n'", "not valid HTTP"),
        ("b''", "the connection has ended"),
        ("os._exit(7)", "exited with status 7"),
    ],
    ids=["error", "nonsense", "hang-up", "exit"],
)


@FAILURES
def test_a_server_that_fails_its_health_check_is_reported(build, tmp_path, failure, cause):
    fake = build_with_fake_server(build, tmp_path, failure)
    command = gateway_command(fake, "--check", "--python", sys.executable)
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


@FAILURES
def test_a_server_that_does_not_take_its_variables_is_reported(build, tmp_path, failure, cause):
    fake = build_with_fake_server(build, tmp_path, f"{failure} if body else reply(200)")
    with checked_gateway(fake, "--pool=0", "--max-sandboxes=1") as gateway:
        reply = gateway.call("POST", "/sandboxes", {"envVars": {"A": "b"}})
        assert (reply.status, cause in reply.text) == (500, True), reply.text
        gateway.create_raw()


def test_a_sandbox_whose_server_drops_one_connection_is_not_called_gone(build, tmp_path):
    answer = "{'drop': b''}.get(body, reply(200)) if body != 'exit' else os._exit(0)"
    with checked_gateway(build_with_fake_server(build, tmp_path, answer), "--pool=0") as gateway:
        client = gateway.sandbox_client(gateway.create_raw())
        reply = client.call("POST", "/execute", b"drop")
        assert (reply.status, "closed the connection" in reply.text) == (500, True)
        assert client.call("POST", "/execute", b"exit").status == 502


def socket_count(gateway):
    return len(list((gateway.directory / "sockets").iterdir()))


@contextlib.contextmanager
def descriptors_left(gateway, count):
    """Lowers the gateway's limit, so that it can open only `count` more descriptors."""
    used = set(map(int, os.listdir(f"/proc/{gateway.process.pid}/fd")))
    free = (number for number in itertools.count() if number not in used)
    before = gateway.psutil_process.rlimit(resource.RLIMIT_NOFILE)
    limit = next(itertools.islice(free, count, None))
    gateway.psutil_process.rlimit(resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        gateway.psutil_process.rlimit(resource.RLIMIT_NOFILE, before)


def call_on(connection, method, path, headers):
    connection.request(method, path, None, headers)
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def test_a_gateway_without_descriptors_says_so_and_recovers(build):
    with checked_gateway(build, "--pool=0") as gateway:
        kept, doomed = gateway.create_raw(), gateway.create_raw()
        inside = gateway.sandbox_client(kept)
        busy = inside.start("import time; time.sleep(600)")  # Takes the one idle connection.
        wait_until(lambda: socket_count(gateway) == 2, "the startup check is over")
        path = f"/sandboxes/{kept['sandboxID']}"
        with contextlib.closing(gateway.connect()) as connection:
            call_on(connection, "GET", path, gateway.headers)
            with descriptors_left(gateway, 0):
                for method, target, status in [
                    ("GET", "/health", 503),
                    ("POST", "/execute", 503),
                    ("GET", "/files?path=/etc/hosts", 503),
                    ("POST", "/process.Process/List", 503),
                    ("GET", f"{path}/metrics", 503),
                    ("POST", "/sandboxes", 500),
                ]:
                    found, text = call_on(
                        connection, method, target, inside.headers | gateway.headers
                    )
                    assert (found, "Too many open files" in text) == (status, True), text
                assert call_on(connection, "GET", path, gateway.headers)[0] == 200
                kill = ("DELETE", f"/sandboxes/{doomed['sandboxID']}", gateway.headers)
                assert call_on(connection, *kill)[0] == 204
        busy.disconnect()
        assert inside.run("6 * 7").text == "42"
        assert gateway.call("GET", f"{path}/metrics").json[0]["memUsed"] > 0


@pytest.mark.release_only
def test_a_create_names_the_cause_at_whichever_step_descriptors_run_out(build):
    with (
        checked_gateway(build, "--pool=0") as gateway,
        contextlib.closing(gateway.connect()) as connection,
    ):
        call_on(connection, "GET", "/health", {})
        for count in range(40):
            wait_until(lambda: socket_count(gateway) == 0, "no sandbox is left")
            with descriptors_left(gateway, count):
                status, text = call_on(connection, "POST", "/sandboxes", gateway.headers)
            if status == 201:
                break
            assert (status, "Too many open files" in text) == (500, True), text
        assert gateway.sandbox_client(json.loads(text)).run("6 * 7").text == "42"


PYTHON_CALLS = """
import sys
from e2b_code_interpreter import Sandbox
sandbox = Sandbox.connect(sys.argv[1])
print(flush=True)
try:
    eval(input())
except Exception as error:
    print(type(error).__name__, error)
"""
JAVASCRIPT_CALLS = f"""
const {{ Sandbox }} = require({str(HERE.parent / "js/node_modules/@e2b/code-interpreter")!r});
Sandbox.connect(process.argv[1]).then(async (sandbox) => {{
  console.log();
  const call = await require("node:stream/consumers").text(process.stdin);
  await eval(call).catch((error) => console.log(error.name, error.message));
}});
"""


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("command", "new_connections"),
    [((sys.executable, "-c", PYTHON_CALLS), 0), ((RECENT_NODE, "-e", JAVASCRIPT_CALLS), 1)],
    ids=["python", "javascript"],
)
def test_the_sdks_show_that_the_gateway_is_out_of_descriptors(build, command, new_connections):
    """Python's SDK reuses its connection to the gateway for the call, and JavaScript's opens one."""
    with checked_gateway(build, "--pool=0") as gateway:
        record = gateway.create_raw()
        busy = gateway.sandbox_client(record).start("import time; time.sleep(600)")
        wait_until(lambda: socket_count(gateway) == 1, "the startup check is over")
        env = gateway.environment.env | gateway.variables
        for call in ("commands.run('true')", "files.list('/')", "files.read('/etc/hosts')"):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            with subprocess.Popen([*command, record["sandboxID"]], env=env, **pipes) as client:
                client.stdout.readline()
                with descriptors_left(gateway, new_connections):
                    shown = client.communicate(f"sandbox.{call}\n", TIMEOUT_S)[0]
            assert "Too many open files" in shown, (call, shown)
            assert not re.search("NotFound|NotRunning|Timeout|timeout", shown), shown
        busy.disconnect()
