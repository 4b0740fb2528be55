"""Formats an exception as the content of a Jupyter `error` message.

The traceback is plain text, and leaves out the frames of IPython and of this kernel.
"""

import os
import re
import traceback
from types import FrameType, TracebackType
from typing import Any

import IPython

_KERNEL_DIRECTORY = os.path.dirname(__file__) + os.sep
_IPYTHON_DIRECTORY = os.path.dirname(IPython.__file__) + os.sep
_CELL_FILE = re.compile(r'File "<ipython-input-(\d+)-\w+>"')


def describe(
    error: BaseException, frames: TracebackType | None, layout: Any = None
) -> dict[str, Any]:
    """Returns the `ename`, `evalue` and `traceback` of an exception, even if its str() fails.

    `layout` is one of IPython's traceback formatters, to use in place of Python's format.
    """
    try:
        value = str(error)
    except Exception:
        value = "<exception str() failed>"
    name = type(error).__name__
    try:
        text = _format(error, frames) if layout is None else _format_as(layout, error, frames)
    # An exception class can override nearly anything that formatting uses.
    except Exception:
        text = f"{name}: {value}"
    lines = text.rstrip("\n").split("\n")
    return {"ename": name, "evalue": value, "traceback": lines + _install_hint(error)}


def _install_hint(error: BaseException) -> list[str]:
    """Returns the line that says how to install the error's missing module, or no line."""
    if not isinstance(error, ImportError):
        return []
    try:
        from cellrun_kernel import install_hints

        hint = install_hints.for_error(error)
    # The cell may have broken the import system, or removed its working directory.
    except Exception:
        return []
    return [] if hint is None else [hint]


def with_callers(frames: TracebackType | None, caller: FrameType | None) -> TracebackType | None:
    """Returns a traceback as if its exception had gone on up from `caller` to the cell's code."""
    extended = frames
    while caller is not None:
        extended = TracebackType(extended, caller, caller.f_lasti, caller.f_lineno or 0)
        if _is_cell(caller.f_code.co_filename):
            frames = extended
        caller = caller.f_back
    return frames


def _is_cell(filename: str) -> bool:
    return filename.startswith("<ipython-input-")


def _format_as(layout: Any, error: BaseException, frames: TracebackType | None) -> str:
    """Returns the traceback in one of IPython's layouts, without the frames that ran the cell."""
    internal = (_KERNEL_DIRECTORY, _IPYTHON_DIRECTORY)
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith(internal):
        frames = frames.tb_next
    if frames is None:
        return _format(error, None)
    return layout.stb2text(layout.structured_traceback(type(error), error, frames, tb_offset=0))


def _format(error: BaseException, frames: TracebackType | None) -> str:
    """Returns the traceback's text, with internal frames removed from chained exceptions too."""
    report = traceback.TracebackException(type(error), error, frames, compact=True)
    if isinstance(error, SyntaxError) and not any(_is_cell(f.filename) for f in report.stack):
        # The cell itself did not compile, so all of the frames are the compiler's.
        report.stack.clear()
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [
            f
            for f in part.stack
            if not f.filename.startswith((_KERNEL_DIRECTORY, _IPYTHON_DIRECTORY))
        ]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        pending += filter(None, linked)
    return _CELL_FILE.sub(r"Cell In[\1]", "".join(report.format()))
