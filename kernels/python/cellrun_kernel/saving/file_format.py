"""The file of a saved context.

It starts with one line of JSON, the header, and ends with TRAILER. Between them is one pickle for
each of the header's `names`. Those pickles share a memo, so objects that were shared stay shared.
"""

import json
import os
import platform
import sys
from typing import Any, BinaryIO

VERSION = 1
TRAILER = b"\nend of the context\n"

# The name under which the kernel's own state is pickled. No variable can have it.
KERNEL_STATE = "<kernel>"

_START = b'{"cellrun_context": '


class UnusableFileError(Exception):
    """The file is not one that this kernel can load. The message is for the client."""


def _python() -> str:
    return f"{platform.python_implementation()} {sys.version_info.major}.{sys.version_info.minor}"


def encode_header(**members: object) -> bytes:
    header = {"cellrun_context": VERSION, "python": _python(), **members}
    return json.dumps(header).encode() + b"\n"


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Checks that this kernel can load the file, and leaves the file at its first pickle."""
    if file.read(len(_START)) != _START:
        raise UnusableFileError("it is not a saved context")
    try:
        header = json.loads(_START + file.readline())
    except ValueError:
        raise UnusableFileError("its header is damaged") from None
    if header["cellrun_context"] != VERSION:
        raise UnusableFileError(
            f"it has the format version {header['cellrun_context']}, and this release reads only"
            f" {VERSION}"
        )
    if header["python"] != _python():
        raise UnusableFileError(f"it was saved by {header['python']}, and this is {_python()}")
    end = os.fstat(file.fileno()).st_size
    if os.pread(file.fileno(), len(TRAILER), max(end - len(TRAILER), 0)) != TRAILER:
        raise UnusableFileError("its end is missing")
    return header


def describe(error: BaseException) -> str:
    """Returns why a value could not be saved or loaded, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
