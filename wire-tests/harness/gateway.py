"""Starts `cellrun gateway`, and creates sandboxes on it through the real E2B SDK or raw HTTP."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import psutil
from e2b import CommandExitException, Template
from e2b_code_interpreter import Sandbox

from harness import server
from harness.client import Client
from harness.processes import is_alive
from harness.waiting import TIMEOUT_S, wait_until


def gateway_command(build, *arguments):
    return [build / "cellrun", "gateway", "--port=0", *arguments]


class Gateway(Client):
    """A running gateway process, and a raw client that sends the gateway's API key.

    `templates` becomes the gateway's templates file. `prefix` is a command that wraps the gateway,
    such as `unshare`. The attribute `variables` holds the variables that the gateway
    prints, `options` holds the same settings as SDK arguments, and `directory` is the gateway's
    runtime directory.
    """

    # Settings for every gateway. The option --runtime fills this in.
    default_variables: ClassVar = {}

    def __init__(
        self, build, *arguments, templates=None, environment=None, env=None, user=None, prefix=()
    ):
        self.environment = environment or server.TempEnvironment()
        self._log = self.environment.root / "gateway.log"
        variables = self.environment.env | {"CELLRUN_PYTHON": sys.executable}
        variables |= self.default_variables | (env or {})
        if templates is not None:
            variables["CELLRUN_TEMPLATES"] = str(self.environment.root / "templates.json")
            Path(variables["CELLRUN_TEMPLATES"]).write_text(json.dumps(templates))
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *gateway_command(build, *arguments)],
                env=variables,
                cwd=self.environment.root,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                user=user,
            )
        # The gateway prints all of its variables in one write.
        exports = os.read(self.process.stdout.fileno(), 65536).decode()
        self.variables = dict(word.split("=", 1) for word in shlex.split(exports)[1::2])
        assert self.variables, self.log
        self.url, self.key = self.variables["E2B_API_URL"], self.variables["E2B_API_KEY"]
        self.options = {
            "api_url": self.url,
            "sandbox_url": self.url,
            "api_key": self.key,
            "debug": False,
        }
        super().__init__("127.0.0.1", int(self.url.rpartition(":")[2]))
        self.headers = {"X-API-Key": self.key}
        wait_until(lambda: "listening" in self.log, "the gateway listens")

        self.psutil_process = psutil.Process(self.process.pid)
        self.directory = self._find_directory()

    def _find_directory(self):
        if os.geteuid() != 0:  # the gateway is not dumpable, so only root sees its descriptors
            return next(self.environment.tmp.glob("cellrun-gateway-*"))
        opened = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                opened.append(link.readlink())
        return next(path.parent for path in opened if path.name == "sockets")

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def create(self, *arguments, **options):
        """Creates a sandbox through the SDK."""
        return Sandbox.create(*arguments, **options, **self.options)

    def build(self, template, name, **options):
        """Builds a template through the SDK, and returns the messages of its log."""
        entries = []
        Template.build(template, name, on_build_logs=entries.append, **options, **self.options)
        return [entry.message for entry in entries]

    def sandbox_client(self, record):
        """Returns a raw client for a sandbox, given the record that `create_raw` returned."""
        client = Client(self.host, self.port)
        client.headers = {
            "E2b-Sandbox-Id": record["sandboxID"],
            "X-Access-Token": record["envdAccessToken"],
            "E2B-Traffic-Access-Token": record["trafficAccessToken"],
        }
        return client

    def create_raw(self, **body):
        """Creates a sandbox over raw HTTP, and returns the parsed response."""
        reply = self.call("POST", "/v2/sandboxes", body)
        assert reply.status == 201, reply.text
        return json.loads(reply.text)

    def run_client(self, *command):
        """Runs a program that must succeed, and returns its stdout.

        The program's only E2B settings are the variables that the gateway printed.
        """
        done = subprocess.run(
            command, env=self.environment.env | self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def descendants(self):
        return self.psutil_process.children(recursive=True)

    def stop(self, signal_number=signal.SIGTERM):
        """Signals the gateway, and fails if it leaves a process, a file or a cgroup behind."""
        descendants = self.descendants()
        self.process.send_signal(signal_number)
        status = self.process.wait(TIMEOUT_S)
        if signal_number == signal.SIGKILL:
            wait_until(lambda: not any(map(is_alive, descendants)), "the sandboxes have ended")
        else:
            assert status == 0, self.log
        assert list(filter(is_alive, descendants)) == []
        assert (self.directory.exists(), server.cgroups_of(self.process.pid)) == (False, [])

    def close(self):
        """Kills the gateway if it still runs, and removes its temporary directories."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        wait_until(lambda: not self.directory.exists(), "the runtime directory is removed")
        self.environment.remove()


@contextlib.contextmanager
def checked_gateway(build, *arguments, **options):
    """Yields a Gateway, and stops it with the leak checks unless the test has stopped it."""
    with contextlib.closing(Gateway(build, *arguments, **options)) as gateway:
        yield gateway
        if gateway.process.returncode is None:
            gateway.stop()


def cell_stdout(sandbox, code, **options):
    """Runs a cell through the SDK and returns its stripped stdout. The cell must not fail."""
    execution = sandbox.run_code(code, **options)
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout).strip()


def command_stdout(sandbox, command, **options):
    """Runs a command through the SDK and returns its stripped stdout. The command must not fail."""
    return sandbox.commands.run(command, **options).stdout.strip()


def command_failure(sandbox, command, **options):
    """Runs a command that must fail, and returns its stderr."""
    try:
        result = sandbox.commands.run(command, **options)
    except CommandExitException as failure:
        return failure.stderr
    raise AssertionError(f"{command} succeeded: {result.stdout}")
