"""The fork server: a prepared kernel that never runs a user's cell, and only forks new kernels.

Forking is much faster than starting Python and importing IPython, and the forks share memory. The
cellrun server starts this process with `--template MODULES`, and talks to it over a packet socket
on descriptor 0. Each packet is one JSON object:

    to the server    {"loading": MODULE}        before each module is imported
                     {"refused": REASON}        if that module fails, or makes forking unsafe
                     {"fingerprint": {...}, "module_count": N, "pid": PID}
                                                when ready; see fingerprint.py
    from the server  {"connection_file": PATH}  asks for a kernel
    to the server    {"pid": PID} or {"refused": REASON}, in reply
"""

import gc
import importlib
import json
import os
import socket
import stat
import threading
from pathlib import Path
from typing import Any, NoReturn

from cellrun_kernel import _native, forking, warmup
from cellrun_kernel.fingerprint import Fingerprint
from cellrun_kernel.json_values import to_json
from cellrun_kernel.kernel import Kernel

# Threads that do not prevent a fork. jemalloc, which pyarrow brings, starts its thread again in the
# child.
_HARMLESS_THREADS = {"jemalloc_bg_thd"}


def serve(kernel: Kernel, modules: list[str], fingerprint: Fingerprint, warms_first: bool) -> str:
    """Imports `modules`, and then forks a kernel for each request from the server.

    Returns only in a forked kernel, with the path of that kernel's connection file. The fork server
    itself exits when the socket closes, or when it refuses a module.
    """
    with socket.socket(fileno=os.dup(0)) as server:
        with open(os.devnull) as devnull:
            os.dup2(devnull.fileno(), 0)
        import_modules(kernel, modules, server)

        # With no modules to preload, warm up only after the first fork, because the server's
        # start-up waits for that fork.
        is_warm = warms_first or bool(modules)
        if is_warm:
            warmup.warm_fork_server(kernel)
            gc.collect()
        # Hide all existing objects from the garbage collector. A collection writes to every object
        # that it visits, so each fork would end up with its own copy of the shared pages.
        gc.freeze()
        send(server, fingerprint=fingerprint.report(), module_count=len(modules), pid=os.getpid())
        return fork_kernels(kernel, server, is_warm)


def send(peer: socket.socket, **message: Any) -> None:
    peer.send(to_json(message))


def refuse(peer: socket.socket, reason: str) -> NoReturn:
    """Tells the peer why this process cannot be its fork server, and exits."""
    send(peer, refused=reason[:1000])
    os._exit(1)


def import_modules(kernel: Kernel, modules: list[str], peer: socket.socket) -> None:
    """Imports and warms up each module. Refuses one that fails, or that makes forking unsafe."""
    open_at_start = _unshareable_files()
    for name in modules:
        send(peer, loading=name)
        reason = _preload(kernel, name) or _fork_hazard(open_at_start)
        if reason is not None:
            refuse(peer, reason)


def fork_kernels(kernel: Kernel, server: socket.socket, is_warm: bool) -> str:
    """Forks a kernel for each request. Returns only in such a kernel, as `serve` does."""
    while request := server.recv(65536):
        try:
            pid = _native.fork(())
            if pid == 0:
                if is_warm:
                    warmup.warm_forked_kernel(kernel)
                return json.loads(request)["connection_file"]
            send(server, pid=pid)
        except OSError as error:
            send(server, refused=str(error))
        if not is_warm:
            warmup.warm_fork_server(kernel)
            gc.freeze()
            is_warm = True
    os._exit(0)


def _preload(kernel: Kernel, name: str) -> str | None:
    """Imports a module and warms it up. Returns the error's text on failure, or else None."""
    try:
        importlib.import_module(name)
        warmup.warm_libraries(kernel)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    return None


def _fork_hazard(open_at_start: set[str]) -> str | None:
    """Returns why the modules imported so far make forking unsafe, or None if they do not.

    A module is unsafe if it has started a thread, or has opened a file that forks cannot share.
    """
    if threading.active_count() > 1:
        return f"it started the thread {threading.enumerate()[-1].name}, which a fork would lose"

    # Try a fork, and count the native threads again. Libraries that can cope with a fork, such as
    # OpenBLAS, end their threads when one happens.
    if _other_threads():
        pid = os.fork()
        if pid == 0:
            os._exit(0)
        os.waitpid(pid, 0)
        threads = _other_threads()
        if threads:
            return f"it started the thread {threads[0]}, which a fork would lose"

    opened = _unshareable_files() - open_at_start
    if opened:
        return f"it keeps {min(opened)} open, which forks cannot share"
    return None


def _other_threads() -> list[str]:
    return [name for name in forking.thread_names() if name not in _HARMLESS_THREADS]


def _unshareable_files() -> set[str]:
    """Returns the paths of all open descriptors, except for devices and read-only files."""
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        try:
            kind, is_writable = link.stat().st_mode, link.lstat().st_mode & stat.S_IWUSR
            is_file = stat.S_ISREG(kind) or stat.S_ISDIR(kind)
            if not stat.S_ISCHR(kind) and (is_writable or not is_file):
                found.add(os.readlink(link))
        except OSError:
            # This was the descriptor that listed the directory, and it is closed by now.
            continue
    return found
