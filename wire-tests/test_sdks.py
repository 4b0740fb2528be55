"""Tests cells and contexts through E2B's unmodified Python and JavaScript SDKs."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from harness.server import RECENT_NODE, checked_server

HERE = Path(__file__).parent


def run_client(server, *command):
    """Runs a program that must succeed, with the SDK pointed at `server`, and returns its stdout.

    The SDK's pooled connections end with that process, so the server's leak check still works.
    """
    env = server.environment.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": server.url}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def sdk_server(server, monkeypatch):
    """A server that the SDK in this process is pointed at."""
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_SANDBOX_URL", server.url)
    yield server
    server.stop()  # Skips the descriptor check, because the SDK keeps its connections open.


def test_sync_sdk_runs_and_streams(sdk_server):
    with Sandbox.create() as sandbox:
        sandbox.run_code("x = 1")
        assert sandbox.run_code("x += 1; x").text == "2"

        code = "import os\nprint(os.environ['A'])\nwhile not os.path.exists('go'): pass\n1 / 0"
        errors = []
        execution = sandbox.run_code(
            code,
            envs={"A": "b"},
            on_stdout=lambda _: (sdk_server.cwd / "go").touch(),
            on_error=errors.append,
        )
        assert (execution.logs.stdout, execution.execution_count) == (["b\n"], 3)
        assert [error.name for error in errors] == ["ZeroDivisionError"]

        figure = sandbox.run_code("import matplotlib.pyplot as plt; plt.plot([1]); plt.show()")
        assert {"text", "png"} <= set(figure.results[0].formats())


def test_sync_sdk_manages_contexts_and_times_out(sdk_server):
    sandbox = Sandbox.create()
    context = sandbox.create_code_context(cwd="/usr", language="python")
    assert sandbox.list_code_contexts()[2:] == [context]
    with pytest.raises(TimeoutException):
        sandbox.run_code("kept = 5\nwhile True: pass", context=context, timeout=1)
    assert sandbox.run_code("kept", context=context).text == "5"

    sandbox.restart_code_context(context)
    assert sandbox.run_code("kept", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    with pytest.raises(NotFoundException, match=context.id):
        sandbox.run_code("1", context=context)
    with pytest.raises(SandboxException, match="cobol"):
        sandbox.run_code("1", language="cobol")


def test_async_sdk(sdk_server):
    async def use():
        sandbox = await AsyncSandbox.create()
        one, two = [await sandbox.create_code_context() for _ in range(2)]
        meet = (
            "import os\nopen({!r}, 'w').close()\nwhile not os.path.exists({!r}): pass\nprint('met')"
        )
        lines = []
        await asyncio.gather(
            sandbox.run_code(meet.format("a", "b"), context=one, on_stdout=lines.append),
            sandbox.run_code(meet.format("b", "a"), context=two, on_stdout=lines.append),
        )
        assert [message.line for message in lines] == ["met\n", "met\n"]

        with pytest.raises(TimeoutException):
            await sandbox.run_code("kept = 5\n!sleep 600", context=one, timeout=1)
        assert (await sandbox.run_code("kept", context=one)).text == "5"
        await sandbox.restart_code_context(one)
        await sandbox.remove_code_context(two)
        assert len(await sandbox.list_code_contexts()) == 3

    asyncio.run(use())


def test_javascript_sdk(server):
    # After a refused request, the SDK leaves a timer that keeps Node alive for a minute.
    options = ["--test", "--test-reporter=tap", "--test-force-exit"]
    report = run_client(server, RECENT_NODE, *options, HERE / "js/sdk.test.js")
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


@pytest.mark.release_only
def test_the_start_pages_example_on_the_default_port(build):
    page = (HERE.parent / "docs/start.md").read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    with checked_server(build, env={"CELLRUN_PORT": ""}) as server:
        assert server.port == 49999
        assert server.banner.endswith("export E2B_DEBUG=true\n")
        env = server.environment.env | {"E2B_DEBUG": "true"}
        done = subprocess.run([sys.executable, "-c", example], env=env, capture_output=True)
        assert done.stdout.decode().split() == re.findall(r"# (\S+)", example), done.stderr
