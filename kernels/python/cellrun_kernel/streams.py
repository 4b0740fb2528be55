"""sys.stdout and sys.stderr: real text files whose writes go to the runtime's buffer."""

import functools
import io
import os
import posix
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from cellrun_kernel import _native


class _Bytes(io.BufferedIOBase):
    """The `buffer` of a standard stream."""

    mode = "wb"

    def __init__(self, fd: int, name: str) -> None:
        self._fd = fd
        self.name = name

    @property
    def raw(self) -> "_Bytes":
        return self

    def write(self, data: Any, /) -> int:
        if type(data) is not bytes:
            data = bytes(memoryview(data))
        return _native.write_bytes(self._fd, data)

    def flush(self) -> None:
        _native.flush()

    def close(self) -> None:
        """Stay open: a discarded wrapper closes its buffer, and later cells still need this one."""

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True


def _open(fd: int, name: str, write: Callable[[str], int]) -> io.TextIOWrapper:
    stream = io.TextIOWrapper(
        _Bytes(fd, name),
        encoding="utf-8",
        errors="backslashreplace",
        write_through=True,
    )
    vars(stream).update(write=write, flush=_native.flush, mode="w")
    return stream


stdout = _open(1, "<stdout>", _native.write_stdout)
stderr = _open(2, "<stderr>", _native.write_stderr)
stdout_bytes = stdout.buffer


def install() -> None:
    vars(sys).update(stdout=stdout, stderr=stderr, __stdout__=stdout, __stderr__=stderr)

    # An audit hook would see these calls too, but would slow down every id() and open().
    os.register_at_fork(before=_native.flush)
    subprocess.Popen.__init__ = _after(_native.flush, subprocess.Popen.__init__)  # type: ignore[method-assign]
    for name, first in [
        ("system", _native.flush),
        ("posix_spawn", _native.flush),
        ("posix_spawnp", _native.flush),
        ("_exit", _native.last_words),
    ]:
        # pickle looks these up in posix.
        vars(os)[name] = vars(posix)[name] = _after(first, vars(posix)[name])


def _after(first: Callable[[], None], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        first()
        return function(*args, **kwargs)

    return wrapper


def flush_replacements() -> None:
    """Flush the wrappers that a cell may have put in place of our streams."""
    for stream in (sys.stdout, sys.stderr):
        if stream is not stdout and stream is not stderr:
            try:
                stream.flush()
            except Exception:  # it may be closed, or no file at all
                continue
