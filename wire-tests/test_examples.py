"""Runs the programs in examples/, and the commands in the manual."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.mock_http import mock_http
from harness.server import RECENT_NODE

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.release_only


def run(server, *command, **variables):
    """Runs a program with the SDK pointed at `server`. Checks its status and returns its stdout."""
    env = server.environment.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": server.url} | variables
    done = subprocess.run(command, env=env, cwd=server.cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_agent_loop_feeds_an_error_back(shared_server):
    def model(path, _, body):
        last = json.loads(body)["messages"][-1]["content"]
        code = (
            "print(six * 7)" if "NameError: name 'seven'" in last else "six = 6\nprint(six * seven)"
        )
        choice = {"message": {"content": f"Here:\n```python\n{code}\n```"}}
        return 200 if path == "/v1/chat/completions" else 404, json.dumps({"choices": [choice]})

    with mock_http(model) as url:
        program = [sys.executable, ROOT / "examples/agent_loop.py", "6 times 7?"]
        assert (
            run(shared_server, *program, OPENAI_BASE_URL=f"{url}/v1", OPENAI_MODEL="any") == "42\n"
        )


def test_the_search_picks_the_best_fork_and_leaves_the_original(shared_server):
    best, cleaned, original = run(
        shared_server, sys.executable, ROOT / "examples/fork_search.py"
    ).splitlines()
    assert (best, "250" in cleaned, "None" in original) == (
        "best: drop gaps and spikes",
        False,
        True,
    )


def test_the_start_pages_terminal_session_prints_what_it_shows(build, server):
    page = (ROOT / "docs/start.md").read_text()
    session = re.search(r"```console\n(.*?)```", page, re.DOTALL)[1]
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    assert steps
    for command, output in steps:
        local_command = command.replace("scripts/run", str(build / "cellrun"))
        assert run(server, "sh", "-c", local_command, CELLRUN_PORT=str(server.port)) == output


def test_the_command_line_pages_commands_work(build, server):
    page = (ROOT / "docs/reference/command-line.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    (server.cwd / "plot.py").write_text(
        "import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()"
    )
    path = f"{build}:{os.environ['PATH']}"
    output = run(server, "sh", "-ec", commands, PATH=path, CELLRUN_PORT=str(server.port))
    pi, image, detached, system, fork, *listed = output.splitlines()
    assert (pi[:4], image, detached, system) == ("3.14", "./image-1.png", "42", "Linux")
    assert listed[-1].startswith(fork)


def test_the_fetch_example_answers_tool_calls(shared_server):
    program = [RECENT_NODE, ROOT / "examples/tools_with_fetch.mjs"]
    printed = run(shared_server, *program, CELLRUN_URL=shared_server.url)
    assert printed == "RangeError: no price for kiwi\ntotal: 7\n"
