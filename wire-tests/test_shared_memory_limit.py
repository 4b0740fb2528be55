"""Tests `cellrun serve` under a memory limit that it did not set, such as a container's."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from harness.prerequisites import require, require_root
from harness.server import checked_server
from harness.waiting import wait_until


@pytest.fixture
def limited_cgroup():
    """A cgroup of version 1 with 300 MiB. scripts/cgroup-v2 makes the same check on version 2."""
    require_root()
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = [path for _, controllers, path in lines if controllers == "memory"]
    if not paths:
        pytest.skip("the memory controller is not on cgroup v1")
    own = Path(f"/sys/fs/cgroup/memory{paths[0]}")
    require(os.access(own, os.W_OK), "a writable cgroup")
    cgroup = own / f"test-{os.getpid()}-{time.time_ns()}"
    cgroup.mkdir()
    (cgroup / "memory.limit_in_bytes").write_text("300M")
    yield cgroup

    def remove():
        with contextlib.suppress(OSError):
            cgroup.rmdir()
        return not cgroup.exists()

    wait_until(remove, "the test's cgroup is removed")


@pytest.mark.release_only
def test_a_cell_that_passes_the_servers_own_limit_gets_out_of_memory(build, limited_cgroup):
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', limited_cgroup]
    with checked_server(build, prefix=join) as server:
        for code in ("held = b'x' * (400 << 20)", "!tail /dev/zero"):
            error = server.run(code).error
            assert (error["name"], "limit is 300 MiB" in error["value"]) == ("OutOfMemory", True)
        assert server.run("import os; os.kill(os.getpid(), 9)").error["name"] == "ContextRestarting"
