"""Runs one scenario in all six languages through both real SDKs, and tests language discovery.

js/cells_by_language.json has each language's cells for the scenario. Discovery covers
GET /languages, languages that are not installed, and `cellrun doctor`.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from e2b_code_interpreter import Sandbox

from harness.processes import is_alive, named
from harness.server import RECENT_NODE, checked_server
from harness.waiting import TIMEOUT_S

HERE = Path(__file__).parent
CELLS_BY_LANGUAGE = json.loads((HERE / "js/cells_by_language.json").read_text())
SPECIAL_CHARACTERS = 'it\'s "x" C:\\new\\t $HOME `id` ${y} %s \\u000a\r\n é😀 ' * 400

each_language = pytest.mark.parametrize(
    "language",
    [
        pytest.param(name, marks=[pytest.mark.release_only] if name == "java" else [])
        for name in CELLS_BY_LANGUAGE
    ],
)


@pytest.fixture
def server_without_locale(build):
    """A server with no locale set, as is usual in a container."""
    with checked_server(build, env={"LANG": "", "LC_ALL": "", "LC_CTYPE": ""}) as server:
        yield server
        server.stop()  # Skips the descriptor check, because the SDK keeps its connections open.


@each_language
def test_each_language_through_the_python_sdk(server_without_locale, language, monkeypatch):
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_SANDBOX_URL", server_without_locale.url)
    cells, sandbox, cwd = (
        CELLS_BY_LANGUAGE[language],
        Sandbox.create(),
        server_without_locale.cwd / "wörk dir",
    )
    cwd.mkdir()
    context = sandbox.create_code_context(language=language, cwd=str(cwd))

    def run(name, **options):
        return sandbox.run_code(cells[name], context=context, **options)

    def stdout_of(name, **options):
        execution = run(name, **options)
        assert execution.error is None
        return "".join(execution.logs.stdout)

    assert run("keep").execution_count == 1
    assert stdout_of("kept") == "5"
    assert stdout_of("text") == "Größe 日本 😀"
    assert stdout_of("cwd") == str(cwd)
    assert stdout_of("stream", on_stdout=lambda _: (cwd / "go").touch()) == "ab"
    assert stdout_of("variable", envs={"ODD": SPECIAL_CHARACTERS}) == SPECIAL_CHARACTERS

    error = run("fail", envs={"ODD": "secret"}).error
    assert "boom" in error.value or language == "bash"
    assert "\x1b" not in error.traceback
    assert "secret" not in error.traceback
    assert stdout_of("variable") == "unset"

    spinning = server_without_locale.start(
        cells["spin"], context_id=context.id, env_vars={"ODD": "x"}
    )
    spinning.read_until("stdout")
    spinning.disconnect()
    assert (stdout_of("kept"), stdout_of("variable")) == ("5", "unset")

    pid = int(stdout_of("pid"))
    died = run("spin", on_stdout=lambda _: os.kill(pid, signal.SIGKILL)).error
    assert died.name == "ContextRestarting"
    # The Java kernel runs under a launcher, which reports the signal as an exit status.
    assert ("status 137" if language == "java" else "SIGKILL") in died.value
    assert stdout_of("cwd") == str(cwd)

    run("keep")
    sandbox.restart_code_context(context)
    assert "".join(run("kept").logs.stdout) == ""


@pytest.mark.release_only
def test_each_language_through_the_javascript_sdk(server_without_locale):
    env = server_without_locale.environment.env | {
        "E2B_DEBUG": "true",
        "E2B_SANDBOX_URL": server_without_locale.url,
    }
    command = [RECENT_NODE, "--test", "--test-reporter=tap", HERE / "js/languages.test.js"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"# pass {len(CELLS_BY_LANGUAGE)}\n" in done.stdout


def test_an_unused_language_starts_no_process(server):
    def nodes():
        return named(server.environment.processes(), "cellrun-node")

    listed = server.contexts()
    assert [context["language"] for context in listed] == ["python", "javascript"]
    assert nodes() == []
    server.run("const x = 1", language="js")
    assert server.run("x", context_id=listed[1]["id"]).text == "1"
    assert server.run("typeof x", language=" TS ").text == "undefined"
    assert len(nodes()) == 2


def test_the_languages_route_lists_each_language_with_its_kernel(shared_server):
    listed = shared_server.call("GET", "/languages").json
    assert [(row["name"], row["kernel"], row["available"]) for row in listed[:7]] == [
        ("python", "cellrun-python", True),
        ("javascript", "cellrun-node", True),
        ("typescript", "cellrun-node", True),
        ("bash", "cellrun-bash", True),
        ("r", "ir", True),
        ("java", "java", True),
        ("python3", "python3", True),
    ]


def test_a_language_that_is_not_installed_is_refused_with_the_fix(build):
    with checked_server(build, env={"PATH": "/nowhere"}) as server:
        listed = {row["name"]: row for row in server.call("GET", "/languages").json}
        for name, fix in [("r", "r-cran-irkernel"), ("java", "pip install jjava"), ("bash", "apt")]:
            assert (listed[name]["available"], fix in listed[name]["reason"]) == (False, True)
            for path in ("/execute", "/contexts"):
                reply = server.call("POST", path, {"code": "1", "language": name})
                assert (reply.status, reply.text) == (400, listed[name]["reason"])


def test_a_node_that_fails_says_why(build, tmp_path):
    node = tmp_path / "node"
    node.write_text("#!/bin/sh\necho too old >&2; exit 9")
    node.chmod(0o755)
    with checked_server(build, "--node", node) as server:
        assert "too old" in server.run("1", language="js").error["value"]


@pytest.mark.release_only
def test_doctor_tries_each_kernel(build, server):
    server.environment.add_kernelspec("ir", {"argv": ["sh", "-c", "echo no licence >&2; exit 4"]})
    server.environment.add_kernelspec("java", {"argv": ["no-such-java"]})
    command = [build / "cellrun", "doctor", "--python", sys.executable]
    before = set(server.environment.processes())
    done = subprocess.run(
        command, env=server.environment.env, capture_output=True, text=True, timeout=TIMEOUT_S * 2
    )
    assert done.returncode == 1
    for name in ("python", "javascript", "typescript", "bash", "python3"):
        assert re.search(rf"^{name} +ok +\d+\.\d+.*, \d+ ms", done.stdout, re.MULTILINE)
    assert re.search(r"^r +FAILED .*no licence\n.*r-cran-irkernel", done.stdout, re.MULTILINE)
    assert re.search(r"^java +missing .*no-such-java.*jjava", done.stdout, re.MULTILINE)
    assert set(filter(is_alive, server.environment.processes())) <= before
