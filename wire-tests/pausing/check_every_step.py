"""Kills the gateway at each step of a resume, a snapshot, a pause and a volume's write.

strace sends the SIGKILL, as the gateway's main thread enters the first such system call, then the
second, and so on. The stage `crashes` runs this.
"""

import contextlib
import itertools
import signal
import subprocess

import pytest

from harness.pausing import gateway_on
from harness.processes import is_alive
from harness.waiting import wait_until
from harness.workload import Workload


# These write the records, put files in place, and start the programs that copy and remove files.
@pytest.mark.parametrize("call", ["pwrite64", "rename", "vfork"])
def test_a_kill_at_any_step_leaves_each_thing_in_its_old_or_new_state(build, state_dir, call):
    workload = Workload()
    with gateway_on(build, state_dir) as gateway:
        workload.begin(gateway)
    for step in itertools.count(1):
        with gateway_on(build, state_dir) as gateway:
            workload.check(gateway, state_dir)
            gateway.options["retries"] = 0
            descendants = gateway.descendants()
            injection = [f"--trace={call}", f"--inject={call}:signal=KILL:when={step}"]
            command = [
                "strace",
                f"--attach={gateway.process.pid}",
                "--output=/dev/null",
                *injection,
            ]
            with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
                assert b"attached" in tracer.stderr.readline()
                has_finished = False
                with contextlib.suppress(Exception):
                    workload.run_round(gateway)
                    has_finished = True
                tracer.terminate()
            if has_finished:
                gateway.process.kill()
            assert gateway.process.wait() == -signal.SIGKILL
            wait_until(lambda: not any(map(is_alive, descendants)), "its processes have ended")  # noqa: B023
        if has_finished:
            break
    assert step > 2
