"""The clients that need Node or a browser. `scripts/test clients` runs these."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.chromium import chromium
from harness.server import RECENT_NODE, TempEnvironment
from harness.waiting import wait_until

TOOLS = Path(__file__).parents[2] / ".tools"
MODULES = TOOLS / "clients/node_modules"


def run_program(name, directory, *arguments):
    (directory / "node_modules").symlink_to(MODULES)
    program = shutil.copy(Path(__file__).parent / "programs" / name, directory)
    done = subprocess.run(
        [RECENT_NODE, program, *arguments], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_jupyterlabs_services(jupyter, tmp_path):
    run_program("jupyterlab_services.mjs", tmp_path, jupyter.url, jupyter.token)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_typescript_client_over_http(jupyter, tmp_path, mode):
    run_program("mcp_client.mjs", tmp_path, mode, f"{jupyter.url}/mcp", jupyter.token)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_typescript_client_over_stdio(build, tmp_path, mode):
    command = [build / "cellrun", "mcp", "--python", sys.executable]
    run_program("mcp_client.mjs", tmp_path, mode, *command)


BOTH = ["tools-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    "2025-11-25": [*BOTH, "server-initialize", "ping", "server-session-lifecycle"],
    "2026-07-28": [*BOTH, "http-header-validation", "server-stateless", "caching"],
}
# These checks need the suite's own tools, or prompts and resources.
NOT_APPLICABLE = {
    "caching": [
        f"sep-2549-{kind}-list-caching-hints"
        for kind in ("prompts", "resources", "resources-templates")
    ],
    "server-stateless": [
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-missing-capability-http-400",
        "sep-2575-server-no-log-without-loglevel",
        "sep-2575-server-rejects-undeclared-capability",
    ],
}


@pytest.mark.parametrize(
    ("revision", "scenario"), [(key, each) for key, names in SCENARIOS.items() for each in names]
)
def test_conformance(shared_server, tmp_path, revision, scenario):
    expected = [f"{scenario}:{check}" for check in NOT_APPLICABLE.get(scenario, [])]
    (tmp_path / "expected.yaml").write_text(json.dumps({"server": expected}))
    command = [
        RECENT_NODE,
        MODULES / ".bin/conformance",
        "server",
        "--url",
        f"{shared_server.url}/mcp",
    ]
    command += [
        "--scenario",
        scenario,
        "--spec-version",
        revision,
        "--expected-failures",
        "expected.yaml",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def jupyterlab(jupyter, environment):
    """Yields the URL of a JupyterLab whose kernels are those of `jupyter`."""
    command = [
        TOOLS / "jupyterlab/bin/jupyter-lab",
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
    ]
    command += [f"--gateway-url={jupyter.url}", f"--GatewayClient.auth_token={jupyter.token}"]
    command += ["--ip=127.0.0.1", "--IdentityProvider.token=lab", "--LabApp.news_url=None"]
    log = environment.root / "lab.log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment.env, cwd=environment.cwd, stderr=file) as lab,
    ):
        try:
            yield wait_until(
                lambda: re.search(r"http://127\S+/lab\b", log.read_text()), log.read_text
            )[0]
        finally:
            lab.terminate()


def test_jupyterlab_plots_interrupts_and_restarts(jupyter, tmp_path):
    sources = [
        "import matplotlib.pyplot as plt; plt.plot([1]); plt.show()",
        "print('looping'.upper(), flush=True)\nwhile True: pass",
        "plt",
    ]
    cells = [
        {
            "cell_type": "code",
            "source": source,
            "metadata": {},
            "outputs": [],
            "execution_count": None,
        }
        for source in sources
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    environment = TempEnvironment()
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    (environment.cwd / "a.ipynb").write_text(json.dumps(notebook))
    with (
        jupyterlab(jupyter, environment) as url,
        chromium(tmp_path, f"{url}/tree/a.ipynb?token=lab") as evaluate,
    ):
        context = "jupyterapp.shell.currentWidget.sessionContext"

        def run_next_cell():
            is_idle = f"{context}.kernelDisplayStatus === 'idle'"
            wait_until(lambda: evaluate(is_idle), "the kernel is idle")
            evaluate("jupyterapp.commands.execute('notebook:run-cell-and-select-next')")

        def wait_for_text(text):
            wait_until(lambda: text in evaluate("document.body.textContent"), f"{text} shows")

        run_next_cell()
        image = "document.querySelector('.jp-RenderedImage img').naturalWidth"
        wait_until(lambda: evaluate(image), "the plot shows")
        run_next_cell()
        wait_for_text("LOOPING")
        evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")
        wait_for_text("KeyboardInterrupt")
        evaluate(f"{context}.restartKernel().then(() => window.hasRestarted = true)")
        wait_until(lambda: evaluate("window.hasRestarted"), "the kernel has restarted")
        run_next_cell()
        wait_for_text("NameError")
    environment.remove()
