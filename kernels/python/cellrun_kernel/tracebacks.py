"""An exception as the content of an error message: plain text, and only the user's frames."""

import os
import re
import traceback
from types import TracebackType
from typing import Any

import IPython

_OURS = os.path.dirname(__file__) + os.sep
_IPYTHON = os.path.dirname(IPython.__file__) + os.sep
_CELL_FILE = re.compile(r'File "<ipython-input-(\d+)-\w+>"')


def describe(error: BaseException, frames: TracebackType | None) -> dict[str, Any]:
    try:
        value = str(error)
    except Exception:
        value = "<exception str() failed>"
    name = type(error).__name__
    try:
        text = _format(error, frames)
    except Exception:  # exceptions can override nearly anything that formatting touches
        text = f"{name}: {value}"
    return {"ename": name, "evalue": value, "traceback": text.rstrip("\n").split("\n")}


def _is_cell(filename: str) -> bool:
    return filename.startswith("<ipython-input-")


def _format(error: BaseException, frames: TracebackType | None) -> str:
    report = traceback.TracebackException(type(error), error, frames, compact=True)
    if isinstance(error, SyntaxError) and not any(_is_cell(f.filename) for f in report.stack):
        report.stack.clear()  # the compiler's own frames
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [f for f in part.stack if not f.filename.startswith((_OURS, _IPYTHON))]
        linked = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())]
        pending += filter(None, linked)
    return _CELL_FILE.sub(r"Cell In[\1]", "".join(report.format()))
