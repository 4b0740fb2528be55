"""Type stubs and documentation for the extension module that kernels/python/module.c defines.

The module gives Python access to the C runtime, which speaks the Jupyter protocol. Output and
messages are attributed to the request that the runtime is currently serving. The functions that
need the runtime raise RuntimeError if `prepare` has not been called.
"""

from collections.abc import Callable
from typing import Any

from cellrun_kernel.kernel import Kernel

def prepare(kernel: Kernel, /) -> None:
    """Creates the runtime. It has no thread or socket yet, so the process can still be forked."""

def serve(connection_file: str, /) -> None:
    """Calls the kernel for each request until a shutdown_request. Raises OSError on failure."""

def fork(other_threads: tuple[int, ...], /) -> int:
    """Forks the process into two independent kernels. Returns the child's pid, or 0 in the child.

    First waits until the threads with the given native ids have left native code. Raises OSError
    if that takes too long, or if the fork fails.
    """

def fork_into_sandbox(init_pidfd: int, socket_fd: int, /) -> bool:
    """Forks into the namespaces of a sandbox's init process. Returns True in the new process.

    By then that process has applied the confinement that it read from the socket, and the init
    process is its parent. Raises OSError, in this process only, if the sandbox cannot be entered.
    """

def stream_methods(stream: object, fd: int, /) -> dict[str, object]:
    """Returns the methods `write` and `flush` for sys.stdout if `fd` is 1, or else for sys.stderr.

    They are bound to `stream`, so that they pickle as its methods.
    """

def write_bytes(fd: int, data: bytes, /) -> int:
    """Adds bytes to the cell's stdout if `fd` is 1, or else to its stderr. Returns their number."""

def flush() -> None:
    """Orders the text written so far before anything that reaches descriptors 1 and 2 later."""

def publish(
    message_type: str, content_json: bytes, metadata_json: bytes, buffers: tuple[bytes, ...], /
) -> None:
    """Publishes a message on iopub, after the text written so far. The metadata may be empty."""

def parent_header() -> bytes | None:
    """Returns the header of the current request as JSON, or None if there is no request."""

def encode(value: object, convert: Callable[[Any], object], limit: int = ..., /) -> bytes:
    """Returns the value as JSON, with null for NaN and infinities.

    None, numbers, strings, lists, tuples and exact dicts are encoded directly, if the dict's keys
    are strings, numbers or tuples of those, and no two keys have the same str(). Any other value is
    passed to `convert`, and the result is encoded in its place. Raises BufferError once the output
    is over `limit` bytes, and RecursionError for a cycle.
    """

def encode_dates(local: bytes, utc: bytes, ticks_per_second: int, /) -> bytes:
    """Returns a JSON array of ISO 8601 times, with null for NaT.

    `local` is an array of int64 ticks since 1970, in local time. `utc` is either empty, or holds
    the same instants in UTC, in which case each time is written with its UTC offset.
    """

def pretty(
    value: object,
    width: int,
    sort: Callable[[Any], list[Any]],
    describe: Callable[[Any], str | tuple[str, tuple[Any, ...]] | None],
    /,
) -> str | None:
    """Returns the text that IPython's pretty printer gives for the value, with lines of `width`.

    None, bools, ints, floats, strings, lists, tuples, dicts and sets are written directly, and
    `sort` orders the items of a set. Any other value is passed to `describe`, which returns its
    text on one line, or the start of a call and its arguments, or None. This function returns None
    if `describe` does, and for a value that contains itself or has an irregular layout in IPython.
    """

def read_environ() -> list[bytes]:
    """Returns the C library's environment, as NAME=value."""

def replace_environ(entries: list[bytes], /) -> None:
    """Makes the entries the C library's environment. They are never freed. Ignores os.environ."""

def request_input(prompt: str, password: bool, /) -> str:
    """Sends an input_request to the client, waits for the reply and returns its text.

    Call this only from the main thread, during a cell whose request has allow_stdin.
    """

def was_interrupted() -> bool:
    """Returns whether an interrupt_request has arrived since the current request did."""

def flush_before_exit() -> None:
    """Delivers pending output and disconnects. Call this just before the process ends."""

def release_memory_reserve() -> None:
    """Frees the memory that memory_reserve.h keeps back for reporting a MemoryError."""
