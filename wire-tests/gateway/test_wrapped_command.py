"""Tests of `cellrun gateway -- COMMAND`, and of --parent-pid."""

import contextlib
import os
import pty
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from harness.gateway import checked_gateway
from harness.processes import is_alive
from harness.server import Server, TempEnvironment
from harness.waiting import TIMEOUT_S, wait_until

HOLD_SANDBOX = """
import signal, sys
from e2b_code_interpreter import Sandbox
sandbox = Sandbox.create()
try:
    print("ready", flush=True)
    signal.pause()
except KeyboardInterrupt:
    print("still", sandbox.run_code("6 * 7").text)
    sys.exit(9)
"""


@pytest.fixture
def start(build):
    """Starts `cellrun gateway` with arguments. Afterwards, none of its processes may be left."""
    environment = TempEnvironment()
    env = environment.env | {"CELLRUN_PYTHON": sys.executable, "E2B_DEBUG": "true"}

    def start_gateway(*arguments, prefix=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*prefix, build / "cellrun", "gateway", "--pool=0", *arguments]
        return subprocess.Popen(command, env=env, text=True, **pipes | options)

    yield start_gateway
    wait_until(lambda: not any(map(is_alive, environment.processes())), "no process is left")
    environment.remove()


def test_a_command_uses_the_gateway_and_keeps_its_own_streams_and_status(start, tmp_path):
    program = """
import os, sys
from e2b_code_interpreter import Sandbox
print(Sandbox.create().run_code(input()).text, sys.argv[1:], os.path.exists(os.environ["SSL_CERT_FILE"]))
print(os.environ["E2B_VOLUME_API_URL"], "CELLRUN_PORT" in os.environ, file=sys.stderr)
sys.exit(7)
"""
    state = tmp_path / "it's a $directory"
    wrapper = start("--state-dir", state, "--", sys.executable, "-c", program, "--help", "--")
    stdout, stderr = wrapper.communicate("6 * 7\n", TIMEOUT_S)
    assert (wrapper.returncode, stdout) == (7, "42 ['--help', '--'] True\n")
    [line] = [line for line in stderr.splitlines() if "warning" not in line]
    url, has_leaked = line.split()
    assert (url.endswith(":3000"), has_leaked) == (False, "False")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["--", "sh", "-c", "kill -9 $$"], 137, ""),
        (["--quiet=false", "--", "true"], 0, "listening on"),
        (["--"], 2, "a command must follow"),
        (["--pol=1", "--", "echo", "ran"], 2, "--pool"),
        (["--python=/bin/false", "--", "echo", "ran"], 1, "must be Python"),
    ],
    ids=str,
)
def test_the_status_tells_what_happened(start, arguments, status, message):
    wrapper = start(*arguments)
    stdout, stderr = wrapper.communicate(timeout=TIMEOUT_S)
    assert (wrapper.returncode, stdout, message in stderr) == (status, "", True), stderr


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 9), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_reaches_the_command_and_nothing_is_left(start, number, status):
    with start("--", sys.executable, "-c", HOLD_SANDBOX) as wrapper:
        assert wrapper.stdout.readline() == "ready\n"
        descendants = psutil.Process(wrapper.pid).children(recursive=True)
        wrapper.send_signal(number)
        assert wrapper.wait(TIMEOUT_S) == status
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, descendants)), "the gateway has ended")
    assert list(filter(is_alive, descendants)) == []


def test_ctrl_c_in_a_terminal_interrupts_the_command_but_not_the_gateway(start):
    terminal, inner = pty.openpty()
    command = "--", sys.executable, "-c", HOLD_SANDBOX
    with start(*command, prefix=("setsid", "--ctty"), stdin=inner) as wrapper:
        assert wrapper.stdout.readline() == "ready\n"
        os.write(terminal, b"\x03")
        assert (wrapper.stdout.read(), wrapper.wait()) == ("still 42\n", 9)
    os.close(terminal)
    os.close(inner)


def test_a_gateway_and_a_server_end_with_the_process_that_they_were_given(build):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        option = f"--parent-pid={parent.pid}"
        with (
            checked_gateway(build, "--pool=0", option) as gateway,
            contextlib.closing(Server(build, option)) as server,
        ):
            parent.kill()
            assert [program.process.wait(TIMEOUT_S) for program in (gateway, server)] == [0, 0]
