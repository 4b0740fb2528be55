"""A `cellrun serve` with a home, a cwd and a TMPDIR of its own, so that leaks can be seen."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from harness.client import Client
from harness.waiting import TIMEOUT_S, wait_until

# At least 22.19: the machine's, or else the one that scripts/test installs.
_OWN_NODE = Path(__file__).parents[2] / ".tools/node/bin/node"
RECENT_NODE = str(_OWN_NODE) if _OWN_NODE.exists() else "node"

IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]


def cgroups_of(pid):
    """Those that a server has made below our own."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own_cgroups = [f"/sys/fs/cgroup/{name}{path}" for _, name, path in lines]
    return [
        found for own_cgroup in own_cgroups for found in Path(own_cgroup).glob(f"cellrun-{pid}-*")
    ]


class TempEnvironment:
    """The directories and the environment that one server, or one bare kernel, runs in."""

    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="wire-")).resolve()
        self.cwd, self.tmp, self.home = (self.root / name for name in ("cwd", "tmp", "home"))
        for directory in (self.cwd, self.tmp, self.home):
            directory.mkdir()
        self.kernelspecs = self.home / ".local/share/jupyter/kernels"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(
                ("CELLRUN_", "JUPYTER_", "XDG_", "E2B_", "PYTEST_", "MPL", "NODE_")
            )
        }
        self.env = inherited | {
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "WIRE_TEST_ROOT": str(self.root),
            # Shared, so that matplotlib indexes the machine's fonts only once.
            "MPLCONFIGDIR": str(Path(sys.prefix) / "matplotlib-cache"),
            # A cell that crashes on purpose must die of its own signal.
            "ASAN_OPTIONS": "handle_segv=0:handle_abort=0:allocator_may_return_null=1",
        }

    def add_kernelspec(self, name, spec):
        directory = self.kernelspecs / name
        directory.mkdir(parents=True)
        (directory / "kernel.json").write_text(json.dumps(spec))

    def processes(self):
        """Every live process that was started from this environment, wherever it has gone."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("WIRE_TEST_ROOT") == str(self.root):
                    found.append(process)
        return found

    def remove(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.root)


class Server(Client):
    def __init__(
        self,
        build,
        *arguments,
        environment=None,
        env=None,
        host="127.0.0.1",
        spares=2,
        token=None,
        user=None,
        prefix=(),
    ):
        self.environment = environment or TempEnvironment()
        self.cwd = self.environment.cwd
        self.spares = spares
        self._log = self.environment.root / "server.log"
        defaults = {
            "CELLRUN_PORT": "0",
            "CELLRUN_WORKSPACE_PORT": "0",
            "CELLRUN_SPARES": str(spares),
            "CELLRUN_PYTHON": sys.executable,
            "CELLRUN_CWD": str(self.cwd),
        }
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, build / "cellrun", "serve", *arguments],
                env=self.environment.env | defaults | (env or {}),
                cwd=self.environment.root,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                user=user,
            )
        self.banner = self.process.stdout.readline()
        address = re.search(r"listening on (http://\S+:(\d+))", self.banner)
        assert address, self.log
        self.url = address[1]
        self.psutil_process = psutil.Process(self.process.pid)
        super().__init__(host, int(address[2]))
        self.headers = {"X-Access-Token": token} if token else {}

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def descriptors(self):
        """Without Unix sockets, which ZeroMQ opens in its own time; each also has an eventfd."""
        targets = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        unix = Path("/proc/net/unix").read_text().splitlines()[1:]
        ignored = {f"socket:[{line.split()[6]}]" for line in unix}
        return [target for target in targets if target not in ignored]

    def cold_kernels(self):
        """Each has a pipe for its stderr, where forks share their template's."""
        found = []
        for child in self.psutil_process.children():
            with contextlib.suppress(psutil.Error):
                if "-f" in child.cmdline():
                    found.append(child)
        return found

    def cgroups(self):
        return cgroups_of(self.process.pid)

    def fork_server(self):
        """Kernels keep their template's command line, but only they have an epoll set."""

        def find():
            found = []
            for child in self.psutil_process.children():
                with contextlib.suppress(OSError):
                    links = Path(f"/proc/{child.pid}/fd").iterdir()
                    if "anon_inode:[eventpoll]" not in map(os.readlink, links):
                        found.append(child)
            return found[0] if len(found) == 1 else None

        self.wait_for_spares()
        return wait_until(find, "there is one template, and every kernel has started")

    def wait_for_spares(self):
        def is_full():
            kernels = len(list(self.environment.tmp.glob("cellrun-*/connection.json")))
            return kernels >= len(self.contexts("python")) + self.spares

        wait_until(is_full, "the pool is full")

    def wait_for_preload(self, times=1):
        wait_until(lambda: self.log.count("preloaded") >= times, lambda: f"it preloads: {self.log}")

    def reset(self):
        """Bring it back to one Python context, with a live and idle kernel."""
        contexts = self.contexts()
        kept = next((c["id"] for c in contexts if c["language"] == "python"), None)
        for context in contexts:
            if context["id"] != kept:
                self.call("DELETE", f"/contexts/{context['id']}")
        self.run("", context_id=kept)
        self.wait_for_spares()

    def stop(self, signal_number=signal.SIGTERM):
        """Stop it, and fail if it complains or leaves a process or a file behind."""
        self.process.send_signal(signal_number)
        assert self.process.wait(TIMEOUT_S) == 0, self.log
        assert self.process.stdout.read() == ""
        assert self.environment.processes() == []
        assert list(self.environment.tmp.glob("cellrun*")) == []
        assert self.cgroups() == []

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.environment.remove()


def run_failing_serve(build, *arguments, env=None):
    """Its status and its one line of complaint."""
    command = [build / "cellrun", "serve", "--port=0", *arguments]
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert (done.stdout, done.stderr.count("\n")) == ("", 1), done
    return done.returncode, done.stderr


@contextlib.contextmanager
def checked_server(build, *arguments, **options):
    """A server whose teardown fails on leaked descriptors, processes or files."""
    with contextlib.closing(Server(build, *arguments, **options)) as server:
        server.wait_for_spares()
        at_start = len(server.descriptors())
        yield server
        if server.process.returncode is not None:
            return  # the test stopped it, and made its own checks

        server.reset()
        wait_until(
            lambda: len(server.descriptors()) - len(server.cold_kernels()) <= at_start,
            lambda: f"only {at_start} of these are open: {server.descriptors()}",
        )
        server.stop()
