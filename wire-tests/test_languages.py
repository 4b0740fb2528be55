"""One table of behaviours on all six languages, through both real SDKs; and finding what works."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from e2b_code_interpreter import Sandbox

from harness.server import NEWER_NODE, checked_server
from harness.waiting import PATIENCE_S

HERE = Path(__file__).parent
TABLE = json.loads((HERE / "js/behaviours.json").read_text())
AWKWARD = 'it\'s "x" C:\\new\\t $HOME `id` ${y} %s \\u000a\r\n é😀 ' * 400

each_language = pytest.mark.parametrize(
    "language",
    [
        pytest.param(name, marks=[pytest.mark.release_only] if name == "java" else [])
        for name in TABLE
    ],
)


@pytest.fixture
def bare_server(build):
    """Without a locale, as in a container."""
    with checked_server(build, env={"LANG": "", "LC_ALL": "", "LC_CTYPE": ""}) as server:
        yield server
        server.stop()  # the SDK keeps its connections open, so descriptors cannot be counted


@each_language
def test_behaviours_through_the_python_sdk(bare_server, language, monkeypatch):
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_SANDBOX_URL", bare_server.url)
    cells, sandbox, cwd = TABLE[language], Sandbox.create(), bare_server.cwd / "wörk dir"
    cwd.mkdir()
    context = sandbox.create_code_context(language=language, cwd=str(cwd))

    def run(name, **options):
        return sandbox.run_code(cells[name], context=context, **options)

    def printed(name, **options):
        execution = run(name, **options)
        assert execution.error is None
        return "".join(execution.logs.stdout)

    assert run("keep").execution_count == 1
    assert printed("kept") == "5"
    assert printed("text") == "Größe 日本 😀"
    assert printed("cwd") == str(cwd)
    assert printed("stream", on_stdout=lambda _: (cwd / "go").touch()) == "ab"
    assert printed("variable", envs={"ODD": AWKWARD}) == AWKWARD

    error = run("fail", envs={"ODD": "secret"}).error
    assert "boom" in error.value or language == "bash"
    assert "\x1b" not in error.traceback
    assert "secret" not in error.traceback
    assert printed("variable") == "unset"

    spinning = bare_server.start(cells["spin"], context_id=context.id, env_vars={"ODD": "x"})
    spinning.until("stdout")
    spinning.hang_up()
    assert (printed("kept"), printed("variable")) == ("5", "unset")

    pid = int(printed("pid"))
    died = run("spin", on_stdout=lambda _: os.kill(pid, signal.SIGKILL)).error
    assert died.name == "ContextRestarting"
    assert ("status 137" if language == "java" else "SIGKILL") in died.value  # it has a launcher
    assert printed("cwd") == str(cwd)

    run("keep")
    sandbox.restart_code_context(context)
    assert "".join(run("kept").logs.stdout) == ""


@pytest.mark.release_only
def test_behaviours_through_the_javascript_sdk(bare_server):
    env = bare_server.sandbox.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": bare_server.url}
    command = [NEWER_NODE, "--test", "--test-reporter=tap", HERE / "js/languages.test.js"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"# pass {len(TABLE)}\n" in done.stdout


def test_a_language_that_nobody_uses_costs_no_process(server):
    def nodes():
        return [p for p in server.sandbox.processes() if p.name() == "cellrun-node"]

    listed = server.contexts()
    assert [context["language"] for context in listed] == ["python", "javascript"]
    assert nodes() == []
    server.run("const x = 1", language="js")
    assert server.run("x", context_id=listed[1]["id"]).text == "1"
    assert server.run("typeof x", language=" TS ").text == "undefined"
    assert len(nodes()) == 2


def test_languages_lists_each_with_its_kernel(shared_server):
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
    server.sandbox.add_kernelspec("ir", {"argv": ["sh", "-c", "echo no licence >&2; exit 4"]})
    server.sandbox.add_kernelspec("java", {"argv": ["no-such-java"]})
    command = [build / "cellrun", "doctor", "--python", sys.executable]
    before = set(server.sandbox.processes())
    done = subprocess.run(
        command, env=server.sandbox.env, capture_output=True, text=True, timeout=PATIENCE_S * 2
    )
    assert done.returncode == 1
    for name in ("python", "javascript", "typescript", "bash", "python3"):
        assert re.search(rf"^{name} +ok +\d+\.\d+.*, \d+ ms", done.stdout, re.MULTILINE)
    assert re.search(r"^r +FAILED .*no licence\n.*r-cran-irkernel", done.stdout, re.MULTILINE)
    assert re.search(r"^java +missing .*no-such-java.*jjava", done.stdout, re.MULTILINE)
    assert {p for p in server.sandbox.processes() if p.status() != psutil.STATUS_ZOMBIE} <= before
