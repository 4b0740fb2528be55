"""Tests that cellrun processes that share a parent cgroup remove only what the dead have left."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from harness.gateway import gateway_command
from harness.prerequisites import require, require_root
from harness.server import TempEnvironment
from harness.waiting import TIMEOUT_S, wait_until

NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.fixture
def parent():
    """A new cgroup of the pids controller, in which no other test's process looks."""
    require_root()
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controllers: path for _, controllers, path in lines}
    own = f"pids{paths['pids']}" if "pids" in paths else f".{paths['']}"
    require(os.access(f"/sys/fs/cgroup/{own}", os.W_OK), "a writable cgroup")
    cgroup = Path(f"/sys/fs/cgroup/{own}/test-{os.getpid()}-{time.time_ns()}")
    cgroup.mkdir()
    yield cgroup

    def remove():
        with contextlib.suppress(OSError):
            for directory, _, _ in os.walk(cgroup, topdown=False):
                Path(directory).rmdir()
        return not cgroup.exists()

    wait_until(remove, "the test's cgroup is removed")


@contextlib.contextmanager
def running(parent, *command):
    """Runs a server or gateway in `parent`, and yields its process once that has printed a line."""
    environment = TempEnvironment()
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', parent]
    env = environment.env | {"CELLRUN_PYTHON": sys.executable}
    with subprocess.Popen([*join, *command], env=env, stdout=subprocess.PIPE) as started:
        try:
            assert started.stdout is not None
            assert started.stdout.readline()
            process = psutil.Process(started.pid)
            while not process.name().startswith("cellrun"):
                process = process.children()[0]
            yield process
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
            started.wait(TIMEOUT_S)
        finally:
            started.kill()
    environment.remove()


def serve_command(build):
    return [build / "cellrun", "serve", "--port=0", "--spares=0"]


def owned_cgroups(parent):
    return sorted(parent.glob("cellrun-[0-9]*"))


def is_empty(cgroup):
    return not (cgroup / "cgroup.procs").read_text()


def imitate_new_cgroup(parent):
    """Makes a cgroup like one that its owner has just made, and has yet to move a process into."""
    fields = owned_cgroups(parent)[0].name.split("-")
    cgroup = parent / "-".join([*fields[:2], "999", *fields[3:]])
    cgroup.mkdir()
    return cgroup


def test_an_empty_cgroup_is_kept_while_its_owner_lives_in_another_pid_namespace(build, parent):
    with running(parent, *serve_command(build)) as owner:
        empty = imitate_new_cgroup(parent)
        with running(parent, *NEW_PID_NAMESPACE, *serve_command(build)):
            assert empty.exists()
        owner.kill()
    wait_until(lambda: all(map(is_empty, owned_cgroups(parent))), "the kernels have ended")
    with running(parent, *serve_command(build)):
        assert list(parent.glob(f"cellrun-{owner.pid}-*")) == []


def test_the_cgroups_of_a_dead_owner_are_removed_though_its_pid_is_in_use(build, parent):
    with running(parent, *NEW_PID_NAMESPACE, *serve_command(build)) as owner:
        owner.kill()
    assert list(parent.glob("cellrun-1-*")) != []
    with running(parent, *serve_command(build)):
        assert list(parent.glob("cellrun-1-*")) == []


def test_the_leftovers_of_a_version_without_locks_are_removed(build, parent):
    now, unused_pid = time.time_ns(), 2**22 + 1
    removed = [f"cellrun-{unused_pid}-1-{now:x}", f"cellrun-1-1-{now - 3600 * 10**9:x}"]
    kept = [f"cellrun-1-2-{now:x}", "cellrun-of-somebody-else"]
    for name in removed + kept:
        (parent / name).mkdir()
    with running(parent, *serve_command(build)):
        assert [name for name in removed + kept if (parent / name).exists()] == kept


def test_a_gateway_that_stops_spares_the_cgroups_of_one_with_the_same_pid(build, parent):
    # The shell is pid 1, so each gateway is pid 2, and its janitor can outlive it.
    command = [*NEW_PID_NAMESPACE, "sh", "-c", '"$@"; exit', "-", *gateway_command(build)]
    with running(parent, *command, "--pool=1"):
        wait_until(lambda: owned_cgroups(parent), "the gateway has a sandbox")
        empty = imitate_new_cgroup(parent)
        with running(parent, *command, "--pool=0"):
            pass
        assert empty.exists()
