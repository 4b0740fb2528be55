"""Replaces sys.stdout and sys.stderr with streams that write to the C runtime's output buffer.

The streams are real TextIOWrapper objects, so code that uses `buffer`, `fileno` or `reconfigure`
works.
"""

import functools
import io
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from cellrun_kernel import _native
from cellrun_kernel.replacements import Builtin, replace


class _BinaryStream(io.BufferedIOBase):
    """The binary stream that is sys.stdout.buffer or sys.stderr.buffer."""

    mode = "wb"

    def __init__(self, fd: int, name: str) -> None:
        self._fd = fd
        self.name = name

    @property
    def raw(self) -> "_BinaryStream":
        return self

    def write(self, data: Any, /) -> int:
        if type(data) is not bytes:
            data = bytes(memoryview(data))
        return _native.write_bytes(self._fd, data)

    def flush(self) -> None:
        _native.flush()

    def close(self) -> None:
        """Does nothing. A discarded TextIOWrapper closes its buffer, which later cells need."""

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle '_io.BufferedWriter' object")


def _open(fd: int, name: str) -> io.TextIOWrapper:
    """Returns a text stream whose `write` and `flush` are the runtime's own C functions."""
    stream = io.TextIOWrapper(
        _BinaryStream(fd, name),
        encoding="utf-8",
        errors="backslashreplace",
        write_through=True,
    )
    vars(stream).update(_native.stream_methods(stream, fd), mode="w")
    return stream


stdout = _open(1, "<stdout>")
stderr = _open(2, "<stderr>")
stdout_bytes = stdout.buffer


def install() -> None:
    """Installs the streams, and flushes them whenever a child process starts or os._exit is called.

    The flush keeps what a cell has printed ahead of what the child writes.
    """
    vars(sys).update(stdout=stdout, stderr=stderr, __stdout__=stdout, __stderr__=stderr)

    # Wrap each function. An audit hook would see these calls too, but it would slow down every id()
    # and open().
    os.register_at_fork(before=_native.flush)
    subprocess.Popen.__init__ = _call_before(_native.flush, subprocess.Popen.__init__)  # type: ignore[method-assign]
    for name, before in [
        ("system", _native.flush),
        ("posix_spawn", _native.flush),
        ("posix_spawnp", _native.flush),
        ("_exit", _native.flush_before_exit),
    ]:
        replace(os, name, Builtin(_call_before(before, getattr(os, name))))


def _call_before(before: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `function`, so that `before` is called first."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        before()
        return function(*args, **kwargs)

    return wrapper


def flush_user_streams() -> None:
    """Flushes any stream that a cell has put in place of sys.stdout or sys.stderr."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not stdout and stream is not stderr:
            try:
                stream.flush()
            # The stream may be closed, or may not be a file at all.
            except Exception:
                continue
