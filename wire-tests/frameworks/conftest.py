"""Fixtures for `scripts/test frameworks`, which runs agent frameworks against the gateway.

A file in programs/ is what a user of one framework would write, and runs in that framework's own
environment. A check_*.py file plays the model for it. pytest collects those files only when they
are named, which keeps them out of the other stages.
"""

import contextlib
import json
import shutil
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from frameworks.scripted_model import ScriptedModel
from harness.gateway import checked_gateway
from harness.server import RECENT_NODE

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "programs"
ENVIRONMENTS = ROOT / ".tools/frameworks"

NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


class AgentRun:
    """A running program, and the `model` that it talks to."""

    def __init__(self, command, env, directory, model):
        self.model = model
        self._stdout, self._stderr = directory / "stdout", directory / "stderr"
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            self._process = subprocess.Popen(
                command,
                env=env,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        threading.Thread(target=self._watch).start()

    def _watch(self):
        status = self._process.wait()
        self.model.hang_up(f"the program exited with {status}:\n{self._stderr.read_text()}")

    def result(self):
        """Waits for the program to succeed, and returns the JSON on its last line of output."""
        self.model.await_hang_up()
        assert self._process.returncode == 0, self._stderr.read_text()
        return json.loads(self._stdout.read_text().splitlines()[-1])

    def close(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def gateway(build):
    """A gateway for one test. It fails the test unless the network has only loopback."""
    interfaces = [name for name, status in psutil.net_if_stats().items() if status.isup]
    assert interfaces == ["lo"], "run these tests with `scripts/test frameworks`"
    with checked_gateway(build, "--pool=0") as running:
        yield running


@pytest.fixture
def start_agent(gateway, tmp_path):
    """Returns a function that starts a framework's program in `tmp_path`, and gives its AgentRun."""

    def start(framework, *arguments, program="agent"):
        model = ScriptedModel()
        env = gateway.environment.env | gateway.variables | NO_TELEMETRY
        env["E2B_VOLUME_API_URL"] = gateway.url
        env["OPENAI_BASE_URL"] = stack.enter_context(model.serve())
        env["PYTHONPATH"] = str(ROOT / "python")
        env["OPENAI_API_KEY"] = "unused"
        command = [*program_command(framework, program, tmp_path), *arguments]
        run = AgentRun(command, env, tmp_path, model)
        stack.callback(run.close)
        return run

    with contextlib.ExitStack() as stack:
        yield start


def program_command(framework, name, directory):
    environment = ENVIRONMENTS / framework
    [program] = PROGRAMS.glob(f"{framework.replace('-', '_')}_{name}.*")
    if program.suffix == ".py":
        return [environment / "bin/python", program]
    # Node looks for a module's packages in the directories above the module.
    (directory / "node_modules").symlink_to(environment / "node_modules")
    return [RECENT_NODE, shutil.copy(program, directory)]
