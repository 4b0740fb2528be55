"""Fixtures for the tests of the Python package, which is imported from python/."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import cellrun
from harness.server import TempEnvironment
from harness.waiting import wait_until

PACKAGE_PATH = Path(cellrun.__file__).parents[1]
PYTHON = [sys.executable, "-u", "-Wdefault::ResourceWarning"]


@pytest.fixture(scope="module", autouse=True)
def package_variables(build, tmp_path_factory):
    """Points the package at the build, and keeps its gateways out of the real home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELLRUN_PROGRAM", str(build / "cellrun"))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
        patch.setenv("RES_OPTIONS", "attempts:0")  # glibc then sends no DNS query
        yield


@pytest.fixture(scope="module")
def gateway(package_variables):
    """One cellrun.Gateway for a whole test file."""
    with contextlib.closing(cellrun.Gateway(pool=1)) as running:
        yield running


@pytest.fixture(scope="module")
def shared_session(gateway):
    with cellrun.Session(gateway) as opened:
        yield opened


@pytest.fixture
def session(shared_session):
    """A session without variables. It is a fork, so it shares its files with other tests."""
    with shared_session.fork() as fork:
        yield fork


class Scripts:
    """Runs Python programs that use the package, and can find all that they have started."""

    def __init__(self, build):
        self.environment = TempEnvironment()
        self.env = self.environment.env | {
            "CELLRUN_PROGRAM": str(build / "cellrun"),
            "CELLRUN_POOL": "1",
            "PYTHONPATH": str(PACKAGE_PATH),
        }
        self._started = []

    def start(self, source, *arguments, **variables):
        """Starts a program in a process group of its own, as a shell in a terminal does."""
        process = subprocess.Popen(
            [*PYTHON, "-c", textwrap.dedent(source), *arguments],
            env=self.env | variables,
            cwd=self.environment.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def run(self, source, *arguments, **variables):
        """Runs a program that must succeed and print nothing on stderr. Returns its stdout."""
        process = self.start(source, *arguments, **variables)
        stdout, stderr = process.communicate()
        assert (process.returncode, stderr) == (0, ""), stdout + stderr
        return stdout

    def wait_until_nothing_is_left(self):
        wait_until(lambda: not self.environment.processes(), self.environment.processes)
        wait_until(lambda: not os.listdir(self.environment.tmp), "TMPDIR is empty")

    def close(self):
        self.environment.remove()
        for process in self._started:
            with process:
                process.kill()


@pytest.fixture
def scripts(build):
    with contextlib.closing(Scripts(build)) as runner:
        yield runner
