"""What Python and its libraries need around a fork, so that both processes go on as kernels."""

import random
import sys
from typing import Any

from cellrun_kernel import _native


def reseed() -> None:
    """At a context's first cell. Its process is a copy, as a whole sandbox may be of a snapshot."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def fork_live(shell: Any) -> int:
    """Give the copy's pid, or 0 in the copy."""
    random_state = random.getstate()  # which Python replaces in a child
    pid = _native.split()
    if pid == 0:
        random.setstate(random_state)
        shell.loop.after_fork()
        _forget_helpers(shell)
    return pid


def _forget_helpers(shell: Any) -> None:
    """These start a thread or a process at first use, and would wait for the original's."""
    if scripts := shell.magics_manager.registry.get("ScriptMagics"):
        scripts.event_loop = None
        scripts.bg_processes = []

    if process := sys.modules.get("multiprocessing.process"):
        process._children.clear()
    if tracker := sys.modules.get("multiprocessing.resource_tracker"):
        tracker._resource_tracker.__init__()
    if server := sys.modules.get("multiprocessing.forkserver"):
        server._forkserver.__init__()
    if loky := sys.modules.get("joblib.externals.loky.reusable_executor"):
        vars(loky).update(_executor=None, _executor_kwargs=None)
