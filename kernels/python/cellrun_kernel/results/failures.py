"""Decides what a failed repr method means: a line on stderr, or the cell's error.

IPython catches the exception of each format and passes it to the shell's `showtraceback`. While a
value is being formatted, the shell hands the exception to `record`. `formatter` calls `fail_cell`
or `warn` once it knows which formats have worked.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython

from cellrun_kernel import tracebacks
from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.messages import warn_omitted

# The text of these types is only a label, such as `<Figure size 640x480 with 1 Axes>`. A value of
# such a type has not been shown unless one of its other formats works.
_LABEL_ONLY_TYPES = (
    ("matplotlib.figure", "Figure"),
    ("PIL.Image", "Image"),
    ("altair", "TopLevelMixin"),
    ("seaborn.objects", "Plot"),
    ("pandas.io.formats.style", "Styler"),
    ("polars", "LazyFrame"),
)
# Every format of these types runs the same query, so the first failure ends the formatting.
_QUERY_TYPES = (("duckdb", "DuckDBPyRelation"),)
# The formatters of these methods have no MIME type of their own, and claim to be text/plain.
_METHODS_WITHOUT_TYPE = ("_ipython_display_", "_repr_mimebundle_")


class Failure(NamedTuple):
    mime_type: str
    error: BaseException
    frames: TracebackType | None


class _QueryFailed(Exception):
    """Ends the formatting of a value of one of the `_QUERY_TYPES`."""


class _PerThread(threading.local):
    # The value that this thread is formatting, and the failures of its formats so far.
    current: tuple[Any, list[Failure]] | None = None


_thread = _PerThread()


def is_formatting() -> bool:
    return _thread.current is not None


@contextmanager
def collect(value: Any) -> Iterator[list[Failure]]:
    """Yields a list for the failures of the value's formats. A failed query ends the block."""
    failures: list[Failure] = []
    outer, _thread.current = _thread.current, (value, failures)
    try:
        with suppress(_QueryFailed):
            yield failures
    finally:
        _thread.current = outer


def record(error: BaseException, frames: TracebackType | None) -> None:
    """Records the failure of one format of the value that this thread is formatting."""
    assert _thread.current is not None
    value, failures = _thread.current
    # IPython does not say which formatter failed, but the traceback starts in one of its methods.
    formatter = frames.tb_frame.f_locals.get("self") if frames is not None else None
    mime_type = getattr(formatter, "format_type", "one format")
    if getattr(formatter, "print_method", None) in _METHODS_WITHOUT_TYPE:
        mime_type = f"the output of {formatter.print_method}"  # type: ignore[union-attr]
    failures.append(Failure(mime_type, error, frames))
    if _is_one_of(value, _QUERY_TYPES):
        raise _QueryFailed


def is_unshowable(value: Any, bundle: dict[str, Any]) -> bool:
    """Returns whether a value that has lost a format has nothing left that would show it."""
    if _is_one_of(value, _LABEL_ONLY_TYPES):
        return bundle.keys() <= {"text/plain"}
    return not bundle


def fail_cell(failures: list[Failure]) -> None:
    """Makes the first failure the cell's error, or prints a warning if that is not possible."""
    mime_type, error, frames = failures[0]
    frames = tracebacks.with_callers(frames, sys._getframe())
    if not get_ipython().defer_error(Failure(mime_type, error, frames)):
        warn(failures)


def warn(failures: list[Failure]) -> None:
    for failure in failures:
        warn_omitted(failure.mime_type, failure.error)


def _is_one_of(value: Any, types: tuple[tuple[str, str], ...]) -> bool:
    return any(is_instance(value, module, name) for module, name in types)
