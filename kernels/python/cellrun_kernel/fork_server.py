"""The template: a kernel that never serves, and forks those that do.

It talks with the server over a packet socket, one JSON object a packet:

    to the server    {"loading": MODULE} before each preload; {"refused": WHY} if that one is unfit
                     {"stamps": {...}} when it is ready
    from the server  {"connection_file": PATH}, answered by {"pid": PID} or {"refused": WHY}
"""

import gc
import importlib
import json
import os
import socket
import stat
import threading
from pathlib import Path
from typing import Any

from cellrun_kernel import _native, forking, warmup
from cellrun_kernel.fingerprint import Stamps
from cellrun_kernel.json_values import to_json
from cellrun_kernel.kernel import Kernel

# jemalloc, which pyarrow brings, starts its thread again in a child.
_HARMLESS_THREADS = {"jemalloc_bg_thd"}


def serve(kernel: Kernel, modules: list[str], stamps: Stamps) -> str:
    """Return only in a forked kernel, with its connection file."""
    with socket.socket(fileno=os.dup(0)) as server:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

        def say(**message: Any) -> None:
            server.send(to_json(message))

        shared_at_start = _shared_descriptors()
        for name in modules:
            say(loading=name)
            if (why := _preload(kernel, name) or _fork_hazard(shared_at_start)) is not None:
                say(refused=why[:1000])
                os._exit(1)
        if modules:
            warmup.warm_template(kernel)
            gc.collect()
        _protect_shared_pages()
        say(stamps=stamps.report())

        # The server's start waits for a bare template's first fork, so that comes before warming.
        is_warm = bool(modules)
        while order := server.recv(65536):
            try:
                if (pid := _native.split(())) == 0:
                    if is_warm:
                        warmup.warm_copy(kernel)
                    return json.loads(order)["connection_file"]
                say(pid=pid)
            except OSError as error:
                say(refused=str(error))
            if not is_warm:
                warmup.warm_template(kernel)
                _protect_shared_pages()
                is_warm = True
    os._exit(0)


def _protect_shared_pages() -> None:
    """A fork pays for a copy of each page that it writes to."""
    gc.freeze()  # a collection writes to every object that it visits


def _preload(kernel: Kernel, name: str) -> str | None:
    try:
        importlib.import_module(name)
        warmup.warm_libraries(kernel)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    return None


def _fork_hazard(shared_at_start: set[str]) -> str | None:
    """What the imports have left that a forked kernel would have to do without."""
    if threading.active_count() > 1:
        return f"it started the thread {threading.enumerate()[-1].name}, which a fork would lose"

    # Libraries that can cope with a fork, such as OpenBLAS, end their threads when one happens.
    if _other_threads():
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)
        if threads := _other_threads():
            return f"it started the thread {threads[0]}, which a fork would lose"

    if opened := _shared_descriptors() - shared_at_start:
        return f"it keeps {min(opened)} open, which forks cannot share"
    return None


def _other_threads() -> list[str]:
    return [name for name in forking.thread_names() if name not in _HARMLESS_THREADS]


def _shared_descriptors() -> set[str]:
    """Whatever is open, except devices and files open for reading alone."""
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        try:
            kind, is_writable = link.stat().st_mode, link.lstat().st_mode & stat.S_IWUSR
            is_file = stat.S_ISREG(kind) or stat.S_ISDIR(kind)
            if not stat.S_ISCHR(kind) and (is_writable or not is_file):
                found.add(os.readlink(link))
        except OSError:
            continue  # the listing's own descriptor
    return found
