"""Tests the server inside a sandbox platform such as E2B's.

There the server gets the sandbox's variables from envd (E2B's agent), is restored from snapshots,
and may be pid 1.
"""

import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from harness.client import Client
from harness.mock_http import mock_http
from harness.prerequisites import require_root
from harness.server import Server, TempEnvironment, checked_server
from harness.waiting import TIMEOUT_S, wait_until

CELLS = json.loads((Path(__file__).parent / "js/cells_by_language.json").read_text())
PRINT_VARIABLE = {language: cells["variable"] for language, cells in CELLS.items()}
PRINT_VARIABLE["python3"] = PRINT_VARIABLE["python"]


@pytest.fixture(scope="module")
def server_with_envd(build):
    """A server with a mock envd, and the (path, token) of each request that the mock has had.

    The mock returns a different value for the variable ODD each time.
    """
    requests = []

    def respond(path, headers, _):
        requests.append((path, headers["X-Access-Token"]))
        return 200, json.dumps({"ODD": f"it's é {len(requests)}"})

    with mock_http(respond) as url, checked_server(build, "--envd-url", url) as server:
        server.headers = {"X-Access-Token": "envd's"}
        yield server, requests


@pytest.mark.parametrize("language", ["python", "javascript", "bash", "python3"])
def test_each_kernel_gets_the_sandboxs_variables_at_its_first_cell(server_with_envd, language):
    server, requests = server_with_envd
    before = len(requests)
    context = server.new_context(language=language)
    assert len(requests) == before

    first = context.run(PRINT_VARIABLE[language], env_vars={"ODD": "the cell's"})
    assert (first.stdout, first.count, requests[before:]) == (
        "the cell's",
        1,
        [("/envs", "envd's")],
    )
    assert context.run(PRINT_VARIABLE[language]).stdout == f"it's é {before + 1}"
    if language == "python":
        assert context.fork().run(PRINT_VARIABLE[language]).stdout == f"it's é {before + 1}"
        context.restart()
        assert context.run(PRINT_VARIABLE[language]).stdout == f"it's é {before + 2}"
    assert "it's" not in server.log


def test_a_slow_or_broken_envd_is_logged_and_the_cell_still_runs(build):
    released = threading.Event()
    responses = [(401, "no"), (200, '{"secret": hunter2}'), (200, '{"A": 1}'), None]

    def respond(*_):
        return responses.pop(0) or (released.wait() and (200, "{}"))

    with mock_http(respond) as url, checked_server(build, "--envd-url", url) as server:
        try:
            for _ in range(4):
                assert server.new_context().run("1").text == "1"
        finally:
            released.set()
        assert server.log.count("sandbox_variables_missing") == 4
        assert ("did not answer in 1000 ms" in server.log, "hunter2" in server.log) == (True, False)


def test_an_unreachable_envd_is_logged_and_the_cell_still_runs(build):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with checked_server(
            build, "--envd-url", f"localhost:{closed_port.getsockname()[1]}"
        ) as server:
            assert server.run("1").text == "1"
            assert "nothing answers at localhost" in server.log


# A library for LD_PRELOAD that makes getrandom() repeat, as it may in two copies of a snapshot.
CONSTANT_GETRANDOM = """
#include <string.h>
#include <sys/types.h>
ssize_t getrandom(void *bytes, size_t size, unsigned flags) { memset(bytes, 7, size); return size; }
"""


@pytest.mark.release_only
def test_ids_and_random_state_differ_even_if_the_systems_generator_repeats(build, tmp_path):
    shim = tmp_path / "same.so"
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", shim], input=CONSTANT_GETRANDOM, text=True, check=True
    )
    draw = (
        "import os, random, numpy.random as np; print(os.urandom(2), random.random(), np.random())"
    )
    seen = []
    for _ in range(2):
        with checked_server(
            build, "--preload", "numpy.random", env={"LD_PRELOAD": str(shim)}
        ) as server:
            server.wait_for_preload()
            system, *drawn = server.new_context().run(draw).stdout.split()
            assert system == r"b'\x07\x07'"
            seen += [*drawn, *(context["id"] for context in server.contexts())]
    assert len(set(seen)) == len(seen) == 10


def test_an_unused_server_has_no_context_ids_yet_and_survives_a_long_pause(build):
    with contextlib.closing(
        Server(build, "--interrupt-grace=100ms", "--idle-timeout=100ms")
    ) as server:
        assert server.call("GET", "/health").status == 200
        assert "context=" not in server.log
        processes = server.environment.processes()
        for process in processes:
            process.suspend()
        threading.Event().wait(0.3)  # Longer than the interrupt grace and the idle timeout.
        for process in processes:
            process.resume()
        assert [len(context["id"]) for context in server.contexts()] == [36, 36]
        outcome = server.run("1")
        assert (outcome.text, outcome.stderr) == ("1", "")
        server.stop()


@pytest.mark.release_only
def test_as_pid_1_the_server_reaps_orphans_and_stops_on_sigterm(build):
    require_root()
    environment = TempEnvironment()
    command = [
        "unshare",
        "--pid",
        "--kill-child",
        "--mount-proc",
        build / "cellrun",
        "serve",
        "--port=0",
    ]
    command += [
        "--python",
        sys.executable,
        "--cwd",
        environment.cwd,
        "--cgroup-root",
        environment.home,
    ]
    with contextlib.ExitStack() as stack:
        stack.callback(environment.remove)
        process = stack.enter_context(
            subprocess.Popen(command, env=environment.env, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(process.kill)
        client = Client(
            "127.0.0.1", int(re.search(r"localhost:(\d+)", process.stdout.readline())[1])
        )
        assert client.run("import os; os.getppid()").text == "1"
        orphan = client.run("(true & echo $!)", language="bash").stdout.strip()
        wait_until(
            lambda: client.run(f"test -e /proc/{orphan}", language="bash").error,
            "the orphan is reaped",
        )

        running = client.start("print('on')\nwhile True: pass")
        running.read_until("stdout")
        psutil.Process(process.pid).children()[0].send_signal(signal.SIGTERM)
        assert running.finish().error["name"] == "ServerStopping"
        assert process.wait(TIMEOUT_S) == 0
