"""IPython's display formatter, with E2B's fields, and with failures that cost one field each."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.formatters import DisplayFormatter

from cellrun_kernel.imports import is_instance
from cellrun_kernel.results import fields, figures

Bundle = tuple[dict[str, Any], dict[str, Any]]

# Python refuses to print integers of over 4300 digits, since that takes quadratic time.
_MAX_DIGITS = 200_000


class _PerThread(threading.local):
    formatting = False


_thread = _PerThread()


def is_formatting() -> bool:
    """IPython reports a failed repr as it does a failed cell; this tells the two apart."""
    return _thread.formatting


@contextmanager
def _formatting() -> Iterator[None]:
    outer, _thread.formatting = _thread.formatting, True
    digits = sys.get_int_max_str_digits() if hasattr(sys, "get_int_max_str_digits") else 0
    if 0 < digits < _MAX_DIGITS:
        sys.set_int_max_str_digits(_MAX_DIGITS)
    try:
        yield
    finally:
        _thread.formatting = outer
        if 0 < digits < _MAX_DIGITS:
            sys.set_int_max_str_digits(digits)


class Formatter(DisplayFormatter):
    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Bundle:
        is_figure = is_instance(obj, "matplotlib.figure", "Figure")
        if is_figure and figures.was_shown(obj):
            return {}, {}
        with _formatting():
            bundle, metadata = super().format(obj, include, exclude)
            # An empty bundle is from an object that displayed itself, or whose every repr failed.
            if bundle or not hasattr(type(obj), "_ipython_display_"):
                fields.add(obj, bundle, include, exclude)
        if is_figure:
            figures.note_shown(obj)
        return bundle, metadata
