"""Starts `cellrun serve` for a test, and checks that it cleans up after itself.

Each server gets a home, a working directory and a TMPDIR of its own, so that anything it leaves
behind can be found. Most tests use `checked_server`, directly or through a fixture.
"""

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
from harness.processes import matching
from harness.waiting import TIMEOUT_S, wait_until

# RECENT_NODE is Node 22.19 or later. scripts/test installs a Node under .tools only if the
# machine's Node is older than that.
_OWN_NODE = Path(__file__).parents[2] / ".tools/node/bin/node"
RECENT_NODE = str(_OWN_NODE) if _OWN_NODE.exists() else "node"

# The argv of a kernelspec that starts stock ipykernel.
IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]


def cgroups_of(pid):
    """Returns the cgroups that the server or gateway `pid` has created below the test's cgroup."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own_cgroups = [f"/sys/fs/cgroup/{name}{path}" for _, name, path in lines]
    return [
        found for own_cgroup in own_cgroups for found in Path(own_cgroup).glob(f"cellrun-{pid}-*")
    ]


class TempEnvironment:
    """Temporary directories and environment variables for one server, gateway or bare kernel.

    `env` is the test's own environment without any settings of cellrun, Jupyter, E2B and the like.
    Its variable WIRE_TEST_ROOT marks every process that inherits it.
    """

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
            "RES_OPTIONS": "attempts:0",  # glibc then sends no DNS query
            # All tests share this cache, so that matplotlib indexes the fonts only once.
            "MPLCONFIGDIR": str(Path(sys.prefix) / "matplotlib-cache"),
            # A cell that crashes on purpose must die of its own signal, not in ASan's handler.
            "ASAN_OPTIONS": "handle_segv=0:handle_abort=0:allocator_may_return_null=1",
        }

    def add_kernelspec(self, name, spec):
        directory = self.kernelspecs / name
        directory.mkdir(parents=True)
        (directory / "kernel.json").write_text(json.dumps(spec))

    def processes(self):
        """Returns every live process that inherited `env`, even if it has been reparented."""
        return matching(
            psutil.process_iter(),
            lambda process: process.environ().get("WIRE_TEST_ROOT") == str(self.root),
        )

    def remove(self):
        """Kills the processes that remain, and deletes the directories."""
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.root)


class Server(Client):
    """A running `cellrun serve` process on a free port, and a client for it.

    `env` adds variables. `host` and `token` configure only the client, so pass the server's own
    options in `arguments`. `prefix` is a command that wraps the server, such as `setpriv`. The
    attribute `banner` is the line that the server prints when it is ready.
    """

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
        """Returns the link targets of the server's open descriptors, except for Unix sockets.

        ZeroMQ opens its Unix sockets asynchronously, so their number is not stable. A leaked ZeroMQ
        socket still shows, because each also has an eventfd.
        """
        targets = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        unix = Path("/proc/net/unix").read_text().splitlines()[1:]
        ignored = {f"socket:[{line.split()[6]}]" for line in unix}
        return [target for target in targets if target not in ignored]

    def cold_kernels(self):
        """Returns the kernels that were started as new programs, not by the fork server.

        Each such kernel costs the server one pipe for its stderr. Forked kernels share the fork
        server's pipe.
        """
        return matching(self.psutil_process.children(), lambda child: "-f" in child.cmdline())

    def cgroups(self):
        return cgroups_of(self.process.pid)

    def fork_server(self):
        """Waits for the pool to fill, and returns the process of Python's fork server.

        Forked kernels have the same command line as the fork server. The fork server is the only
        child without an epoll descriptor.
        """

        def has_no_epoll(child):
            links = Path(f"/proc/{child.pid}/fd").iterdir()
            return "anon_inode:[eventpoll]" not in map(os.readlink, links)

        def find():
            found = matching(self.psutil_process.children(), has_no_epoll)
            return found[0] if len(found) == 1 else None

        self.wait_for_spares()
        return wait_until(find, "there is one fork server, and every kernel has started")

    def wait_for_spares(self):
        """Waits until every Python context and every spare kernel has a connection file."""

        def is_full():
            kernels = len(list(self.environment.tmp.glob("cellrun-*/connection.json")))
            return kernels >= len(self.contexts("python")) + self.spares

        wait_until(is_full, "the pool is full")

    def wait_for_preload(self, times=1):
        """Waits until the log has reported a finished preload `times` times."""
        wait_until(
            lambda: self.log.count("preloaded") >= times, lambda: f"the preload ends: {self.log}"
        )

    def reset(self):
        """Deletes all contexts but one Python context, and waits for that kernel to be idle."""
        contexts = self.contexts()
        kept = next((c["id"] for c in contexts if c["language"] == "python"), None)
        for context in contexts:
            if context["id"] != kept:
                self.call("DELETE", f"/contexts/{context['id']}")
        self.run("", context_id=kept)
        self.wait_for_spares()

    def stop(self, signal_number=signal.SIGTERM):
        """Signals the server, and fails unless it exits cleanly.

        A clean exit has status 0, prints nothing more, and leaves no process, file or cgroup.
        """
        self.process.send_signal(signal_number)
        assert self.process.wait(TIMEOUT_S) == 0, self.log
        assert self.process.stdout.read() == ""
        assert self.environment.processes() == []
        assert list(self.environment.tmp.glob("cellrun*")) == []
        assert self.cgroups() == []

    def close(self):
        """Kills the server if it still runs, and removes its temporary directories."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.environment.remove()


def run_failing_serve(build, *arguments, env=None):
    """Runs a `cellrun serve` that must refuse to start. Returns its status and error line."""
    command = [build / "cellrun", "serve", "--port=0", *arguments]
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert (done.stdout, done.stderr.count("\n")) == ("", 1), done
    return done.returncode, done.stderr


@contextlib.contextmanager
def checked_server(build, *arguments, **options):
    """Yields a Server, and fails afterwards if it has leaked a descriptor, a process or a file."""
    with contextlib.closing(Server(build, *arguments, **options)) as server:
        server.wait_for_spares()
        at_start = len(server.descriptors())
        yield server
        if server.process.returncode is not None:
            return  # The test has stopped the server and made its own checks.

        server.reset()
        wait_until(
            lambda: len(server.descriptors()) - len(server.cold_kernels()) <= at_start,
            lambda: f"only {at_start} of these are open: {server.descriptors()}",
        )
        server.stop()
