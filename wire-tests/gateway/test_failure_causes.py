"""Tests that the gateway names the true cause when it cannot start or reach a sandbox."""

import subprocess
import sys

import pytest
from fake_server import build_with_fake_server

from harness.gateway import checked_gateway, gateway_command
from harness.waiting import TIMEOUT_S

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
