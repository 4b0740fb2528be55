"""Inside a sandbox platform: its variables, its snapshots, and being pid 1."""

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
from harness.needs import need_root
from harness.server import Sandbox, Server, checked_server
from harness.waiting import PATIENCE_S, wait_until

CELLS = json.loads((Path(__file__).parent / "js/behaviours.json").read_text())
SHOW = {language: cells["variable"] for language, cells in CELLS.items()}
SHOW["python3"] = SHOW["python"]


@pytest.fixture(scope="module")
def with_envd(build):
    tokens = []

    def answer(path, headers, _):
        tokens.append((path, headers["X-Access-Token"]))
        return 200, json.dumps({"ODD": f"it's é {len(tokens)}"})

    with mock_http(answer) as url, checked_server(build, "--envd-url", url) as server:
        server.headers = {"X-Access-Token": "envd's"}
        yield server, tokens


@pytest.mark.parametrize("language", ["python", "javascript", "bash", "python3"])
def test_each_kernel_gets_the_sandboxs_variables_at_its_first_cell(with_envd, language):
    server, asked = with_envd
    before = len(asked)
    context = server.new_context(language=language)
    assert len(asked) == before

    first = context.run(SHOW[language], env_vars={"ODD": "the cell's"})
    assert (first.stdout, first.count, asked[before:]) == ("the cell's", 1, [("/envs", "envd's")])
    assert context.run(SHOW[language]).stdout == f"it's é {before + 1}"
    if language == "python":
        assert context.fork().run(SHOW[language]).stdout == f"it's é {before + 1}"
        context.restart()
        assert context.run(SHOW[language]).stdout == f"it's é {before + 2}"
    assert "it's" not in server.log


def test_an_envd_that_is_slow_or_wrong_costs_only_a_log_line(build):
    released = threading.Event()
    answers = [(401, "no"), (200, '{"secret": hunter2}'), (200, '{"A": 1}'), None]

    def answer(*_):
        return answers.pop(0) or (released.wait() and (200, "{}"))

    with mock_http(answer) as url, checked_server(build, "--envd-url", url) as server:
        try:
            for _ in range(4):
                assert server.new_context().run("1").text == "1"
        finally:
            released.set()
        assert server.log.count("sandbox_variables_missing") == 4
        assert ("did not answer in 1000 ms" in server.log, "hunter2" in server.log) == (True, False)


def test_so_does_an_absent_one(build):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with checked_server(build, "--envd-url", f"localhost:{unheard.getsockname()[1]}") as server:
            assert server.run("1").text == "1"
            assert "nothing answers at localhost" in server.log


SAME_BYTES = """
#include <string.h>
#include <sys/types.h>
ssize_t getrandom(void *bytes, size_t size, unsigned flags) { memset(bytes, 7, size); return size; }
"""


@pytest.mark.release_only
def test_ids_and_random_state_differ_even_if_the_systems_generator_repeats(build, tmp_path):
    shim = tmp_path / "same.so"
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", shim], input=SAME_BYTES, text=True, check=True
    )
    draw = (
        "import os, random, numpy.random as np; print(os.urandom(2), random.random(), np.random())"
    )
    seen = []
    for _ in range(2):
        with checked_server(
            build, "--preload", "numpy.random", env={"LD_PRELOAD": str(shim)}
        ) as server:
            server.await_preload()
            system, *drawn = server.new_context().run(draw).stdout.split()
            assert system == r"b'\x07\x07'"
            seen += [*drawn, *(context["id"] for context in server.contexts())]
    assert len(set(seen)) == len(seen) == 10


def test_a_server_at_rest_has_no_ids_yet_and_survives_a_long_pause(build):
    with contextlib.closing(
        Server(build, "--interrupt-grace=100ms", "--idle-timeout=100ms")
    ) as server:
        assert server.call("GET", "/health").status == 200
        assert "context=" not in server.log
        everyone = server.sandbox.processes()
        for process in everyone:
            process.suspend()
        threading.Event().wait(0.3)  # past both of those times
        for process in everyone:
            process.resume()
        assert [len(context["id"]) for context in server.contexts()] == [36, 36]
        outcome = server.run("1")
        assert (outcome.text, outcome.stderr) == ("1", "")
        server.stop()


@pytest.mark.release_only
def test_as_pid_1_it_reaps_orphans_and_stops_when_told(build):
    need_root()
    sandbox = Sandbox()
    command = [
        "unshare",
        "--pid",
        "--kill-child",
        "--mount-proc",
        build / "cellrun",
        "serve",
        "--port=0",
    ]
    command += ["--python", sys.executable, "--cwd", sandbox.cwd, "--cgroup-root", sandbox.home]
    with contextlib.ExitStack() as stack:
        stack.callback(sandbox.remove)
        process = stack.enter_context(
            subprocess.Popen(command, env=sandbox.env, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(process.kill)
        client = Client(
            "127.0.0.1", int(re.search(r"localhost:(\d+)", process.stdout.readline())[1])
        )
        assert client.run("import os; os.getppid()").text == "1"
        orphan = client.run("(true & echo $!)", language="bash").stdout.strip()
        wait_until(
            lambda: client.run(f"test -e /proc/{orphan}", language="bash").error, "it is reaped"
        )

        running = client.start("print('on')\nwhile True: pass")
        running.until("stdout")
        psutil.Process(process.pid).children()[0].send_signal(signal.SIGTERM)
        assert running.finish().error["name"] == "ServerStopping"
        assert process.wait(PATIENCE_S) == 0
