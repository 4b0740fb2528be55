"""A `cellrun gateway`, and sandboxes from it through the real SDK."""

import contextlib
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from e2b_code_interpreter import Sandbox

from harness import server
from harness.client import Client
from harness.waiting import TIMEOUT_S, wait_until


def gateway_command(build, *arguments):
    return [build / "cellrun", "gateway", "--port=0", *arguments]


class Gateway(Client):
    def __init__(
        self, build, *arguments, templates=None, environment=None, env=None, user=None, prefix=()
    ):
        self.environment = environment or server.TempEnvironment()
        self._log = self.environment.root / "gateway.log"
        variables = self.environment.env | {"CELLRUN_PYTHON": sys.executable} | (env or {})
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
        exports = "".join(self.process.stdout.readline() for _ in range(3))
        self.variables = dict(re.findall(r"^export (\w+)=(.*)$", exports, re.MULTILINE))
        assert len(self.variables) == 3, self.log
        self.url, self.key = self.variables["E2B_API_URL"], self.variables["E2B_API_KEY"]
        self.options = {
            "api_url": self.url,
            "sandbox_url": self.url,
            "api_key": self.key,
            "debug": False,
        }
        super().__init__("127.0.0.1", int(self.url.rpartition(":")[2]))
        self.headers = {"X-API-Key": self.key}
        wait_until(lambda: "listening" in self.log, "it listens")

        self.psutil_process = psutil.Process(self.process.pid)
        opened = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                opened.append(link.readlink())
        self.directory = next(path.parent for path in opened if path.name == "sockets")

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def create(self, *arguments, **options):
        return Sandbox.create(*arguments, **options, **self.options)

    def sandbox_client(self, record):
        """A raw client for the sandbox that a create has answered with."""
        client = Client(self.host, self.port)
        client.headers = {
            "E2b-Sandbox-Id": record["sandboxID"],
            "X-Access-Token": record["envdAccessToken"],
            "E2B-Traffic-Access-Token": record["trafficAccessToken"],
        }
        return client

    def create_raw(self, **body):
        reply = self.call("POST", "/v2/sandboxes", body)
        assert reply.status == 201, reply.text
        return json.loads(reply.text)

    def run_client(self, *command):
        """With nothing but the three variables."""
        done = subprocess.run(
            command, env=self.environment.env | self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def stop(self, signal_number=signal.SIGTERM):
        """Fail if it leaves a process, a file or a cgroup behind."""
        descendants = self.psutil_process.children(recursive=True)
        self.process.send_signal(signal_number)
        status = self.process.wait(TIMEOUT_S)
        if signal_number == signal.SIGKILL:
            wait_until(lambda: not any(map(is_alive, descendants)), "its processes have ended")
        else:
            assert status == 0, self.log
        assert list(filter(is_alive, descendants)) == []
        assert (self.directory.exists(), server.cgroups_of(self.process.pid)) == (False, [])

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        wait_until(lambda: not self.directory.exists(), "its janitor is done")
        self.environment.remove()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def checked_gateway(build, *arguments, **options):
    with contextlib.closing(Gateway(build, *arguments, **options)) as gateway:
        yield gateway
        if gateway.process.returncode is None:
            gateway.stop()


def cell_stdout(sandbox, code, **options):
    """What a cell prints, which must not fail."""
    execution = sandbox.run_code(code, **options)
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout).strip()
