"""What Python and its libraries need around a fork, so that both processes go on as kernels."""

import contextlib
import functools
import gc
import os
import random
import re
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from cellrun_kernel import _native
from cellrun_kernel.import_hooks import when_imported

_temporary_files: weakref.WeakSet[Any] = weakref.WeakSet()
_never_finalized: list[object] = []


def install() -> None:
    when_imported("tempfile", _track_temporary_files)


def _track_temporary_files(tempfile: Any) -> None:
    initialize = tempfile._TemporaryFileCloser.__init__

    @functools.wraps(initialize)
    def initialize_and_track(closer: Any, *args: Any, **kwargs: Any) -> None:
        initialize(closer, *args, **kwargs)
        _temporary_files.add(closer)

    tempfile._TemporaryFileCloser.__init__ = initialize_and_track


def reseed() -> None:
    """At a context's first cell. Its process is a copy, as a whole sandbox may be of a snapshot."""
    # Machines that resume from one snapshot may give the same bytes for a while.
    random.seed(os.urandom(32) + f"{time.time_ns()} {time.perf_counter_ns()}".encode())
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed([random.getrandbits(32) for _ in range(8)])
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


def thread_names() -> list[str]:
    """Of all threads but the main one, native ones too."""
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            names += [(task / "comm").read_text().strip()] if task.name != str(os.getpid()) else []
    return names


def fork_live(shell: Any) -> int:
    """Give the copy's pid, or 0 in the copy."""
    _pause_openmp()
    random_state = random.getstate()  # which Python replaces in a child
    has_journal = "_sqlite3" in sys.modules and _has_open_journal()
    if "polars" in sys.modules and any(name.startswith("polars") for name in thread_names()):
        notice = "cellrun: polars's threads are not in this fork, so its queries may never end\n"
    else:
        notice = ""

    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    pid = _native.split(tuple(thread.native_id for thread in others if thread.native_id))
    if pid == 0:
        random.setstate(random_state)
        shell.notice = notice
        shell.loop.after_fork()
        _forget_helpers(shell)
        _disown_files(has_journal)
    return pid


def _pause_openmp() -> None:
    """GNU OpenMP would wait for its lost threads in the copy. Both sides start new ones at need."""
    for path in set(re.findall(rb"/.*/libgomp[^/\n]*", Path("/proc/self/maps").read_bytes())):
        import ctypes

        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(1)


def _has_open_journal() -> bool:
    return any(os.path.realpath(fd).endswith("-journal") for fd in Path("/proc/self/fd").iterdir())


def _disown_files(has_journal: bool) -> None:
    """Dropping an object in the copy must not delete a file that the original still uses."""
    for closer in list(_temporary_files):
        closer.delete = False
        with contextlib.suppress(OSError):
            closer.close()
    if tempfile := sys.modules.get("tempfile"):
        for finalizer, entry in list(vars(weakref.finalize)["_registry"].items()):
            if issubclass(type(entry.weakref()), tempfile.TemporaryDirectory):
                finalizer.detach()
    if has_journal:
        connection = sys.modules["_sqlite3"].Connection
        _never_finalized.extend(o for o in gc.get_objects() if issubclass(type(o), connection))

    # A log can be shared, so its handler opens the file again, to append.
    if logging := sys.modules.get("logging"):
        for handler in (reference() for reference in logging._handlerList):
            if isinstance(handler, logging.FileHandler) and handler.stream is not None:
                with contextlib.suppress(OSError):
                    handler.stream.close()
                handler.stream, handler.mode = None, "a"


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
