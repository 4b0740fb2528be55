"""The C runtime. Messages are sent for the request that is being served."""

from collections.abc import Callable
from typing import Any

from cellrun_kernel.kernel import Kernel

def prepare(kernel: Kernel, /) -> None:
    """Create the runtime. Makes no thread or socket."""

def serve(connection_file: str, /) -> None:
    """Call the kernel for each request, until a shutdown_request."""

def split(other_threads: tuple[int, ...], /) -> int:
    """Fork into two independent kernels. Gives the copy's pid, or 0 in the copy.

    First waits until the threads with those native ids have left native code.
    """

def write_stdout(text: str, /) -> int: ...
def write_stderr(text: str, /) -> int: ...
def write_bytes(fd: int, data: bytes, /) -> int: ...
def flush() -> None:
    """Put what was written before whatever reaches descriptors 1 and 2 later."""

def publish(
    message_type: str, content_json: bytes, metadata_json: bytes, buffers: tuple[bytes, ...], /
) -> None: ...
def parent_header() -> bytes | None:
    """The header, in JSON, of the request that published messages belong to."""

def encode(value: object, convert: Callable[[Any], object], limit: int = ..., /) -> bytes:
    """The value as JSON, with null for NaN and infinities.

    `convert` replaces whatever is not None, a number, a str, a list, a tuple, or an exact dict
    with str keys. Raises BufferError past `limit` bytes, and RecursionError for a cycle.
    """

def encode_dates(local: bytes, utc: bytes, per_second: int, /) -> bytes:
    """Arrays of int64 ticks as a JSON array of ISO times. Unless `utc` is empty, with offsets."""

def ask(prompt: str, password: bool, /) -> str:
    """Send an input_request and wait. Only from the main thread, in a cell that allows stdin."""

def was_interrupted() -> bool:
    """Whether an interrupt_request has come since the current request did."""

def last_words() -> None:
    """Deliver pending output and disconnect, just before the process ends."""
