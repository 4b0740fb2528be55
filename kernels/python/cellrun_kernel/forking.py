"""Prepares Python and its libraries for a fork, so that both processes can go on as kernels.

`kernel.Kernel` uses this module to fork a running context. The child loses the parent's threads and
helper processes, and must not delete files that the parent still uses.
"""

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
# Objects that are kept alive in a forked kernel, so that their finalizers never run.
_never_finalized: list[object] = []


def install() -> None:
    """Starts tracking temporary files, so that a forked kernel can leave them to its parent."""
    when_imported("tempfile", _track_temporary_files)


def _track_temporary_files(tempfile: Any) -> None:
    initialize = tempfile._TemporaryFileCloser.__init__

    @functools.wraps(initialize)
    def initialize_and_track(closer: Any, *args: Any, **kwargs: Any) -> None:
        initialize(closer, *args, **kwargs)
        _temporary_files.add(closer)

    tempfile._TemporaryFileCloser.__init__ = initialize_and_track


def reseed() -> None:
    """Gives `random`, numpy, OpenSSL and multiprocessing's authentication key fresh random state.

    Call this at a context's first cell. The process is a copy of the fork server, and the whole
    sandbox may be a copy of a snapshot, so other contexts may start with the same state.
    """
    # Mix in the time, because machines that resume from one snapshot may get the same bytes from
    # urandom for a while.
    random.seed(os.urandom(32) + f"{time.time_ns()} {time.perf_counter_ns()}".encode())
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed([random.getrandbits(32) for _ in range(8)])
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
    # OpenSSL notices a fork by the pid alone, which another pid namespace may repeat.
    if ssl := sys.modules.get("_ssl"):
        ssl.RAND_add(os.urandom(32), 32)


def forget_missing_directories() -> None:
    """Lets imports look again in the directories of sys.path that the fork server did not find."""
    for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
        del sys.path_importer_cache[path]


def thread_names() -> list[str]:
    """Returns the names of all threads but the main one, including threads of native libraries."""
    names = []
    for task in Path("/proc/self/task").iterdir():
        # The thread may have just ended.
        with contextlib.suppress(OSError):
            if task.name != str(os.getpid()):
                names.append((task / "comm").read_text().strip())
    return names


def fork_running_kernel(shell: Any) -> int:
    """Forks a kernel that is already serving. Returns the child's pid, or 0 in the child.

    Raises OSError if the fork fails.
    """
    _pause_openmp()
    # Save the state of `random`, because Python reseeds it in a forked child.
    random_state = random.getstate()
    has_journal = "_sqlite3" in sys.modules and _has_open_journal()
    if "polars" in sys.modules and any(name.startswith("polars") for name in thread_names()):
        warning = "cellrun: polars's threads are not in this fork, so its queries may never end\n"
    else:
        warning = ""

    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    with shell.loop.keeping_tasks():
        pid = _native.fork(tuple(thread.native_id for thread in others if thread.native_id))
    if pid == 0:
        random.setstate(random_state)
        shell.pending_warning += warning
        shell.loop.after_fork()
        _reset_background_workers(shell)
        _disown_files(has_journal)
    return pid


def _pause_openmp() -> None:
    """Stops GNU OpenMP's worker threads. Both processes start new ones when they need them.

    Otherwise the child would wait forever for workers that exist only in the parent.
    """
    for path in set(re.findall(rb"/.*/libgomp[^/\n]*", Path("/proc/self/maps").read_bytes())):
        import ctypes

        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(os.fsdecode(path)).omp_pause_resource_all(1)


def _has_open_journal() -> bool:
    """Returns whether a SQLite rollback journal is open, as it is during a write transaction."""
    return any(os.path.realpath(fd).endswith("-journal") for fd in Path("/proc/self/fd").iterdir())


def _disown_files(has_journal: bool) -> None:
    """Keeps the child from deleting the parent's temporary files and SQLite journals.

    The objects that own such files would delete them when they are finalized.
    """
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

    # Parent and child can share a log file, so make each handler reopen its file for appending.
    if logging := sys.modules.get("logging"):
        for handler in (reference() for reference in logging._handlerList):
            if isinstance(handler, logging.FileHandler) and handler.stream is not None:
                with contextlib.suppress(OSError):
                    handler.stream.close()
                handler.stream, handler.mode = None, "a"


def _reset_background_workers(shell: Any) -> None:
    """Makes libraries in the child forget their helper threads and processes.

    Each of these libraries starts a helper at first use, and would otherwise wait for the parent's.
    """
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
