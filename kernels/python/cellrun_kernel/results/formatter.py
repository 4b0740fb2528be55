"""Builds the MIME bundle of a value, for results and for display().

`Formatter` extends IPython's display formatter. It adds E2B's fields, skips figures that have been
shown already, and has a fast path for built-in types. A repr method that fails loses only its own
field, and does not fail the cell.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.lib import pretty

from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.results import e2b_fields, figures
from cellrun_kernel.results.plain_text import TextFormatter

Bundle = tuple[dict[str, Any], dict[str, Any]]

# The longest integer that a result shows. By default Python refuses to print more than 4300 digits,
# because printing takes quadratic time.
_MAX_DIGITS = 200_000


class _PerThread(threading.local):
    formatting = False


_thread = _PerThread()


def is_formatting() -> bool:
    """Returns whether this thread is formatting a value.

    IPython reports a failed repr method and a failed cell in the same way, and the shell uses this
    function to tell them apart.
    """
    return _thread.formatting


def failed_format(frames: TracebackType | None) -> str:
    """Returns the MIME type whose formatter raised the exception with this traceback.

    IPython does not say which formatter failed, but the traceback starts in a method of that
    formatter.
    """
    formatter = frames.tb_frame.f_locals.get("self") if frames is not None else None
    return getattr(formatter, "format_type", "one format")


@contextmanager
def _formatting() -> Iterator[None]:
    """Marks this thread as formatting, and meanwhile lets Python print longer integers."""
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


# These types have no rich repr methods, so eleven of IPython's twelve formatters would find nothing
# for them.
_BUILTINS = {bool, int, float, str, list, tuple, dict}


class Formatter(DisplayFormatter):
    def _formatters_default(self) -> dict[str, Any]:
        return {**super()._formatters_default(), "text/plain": TextFormatter(parent=self)}

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Bundle:
        """Returns the value's MIME bundle and its metadata. An empty bundle shows nothing."""
        is_plain = type(obj) in _BUILTINS and not include and not exclude
        if is_plain and not self._has_rich_printer(type(obj)):
            return self._format_plain(obj), {}

        is_figure = is_instance(obj, "matplotlib.figure", "Figure")
        if is_figure and figures.was_shown(obj):
            return {}, {}
        with _formatting():
            bundle, metadata = super().format(obj, include, exclude)
            # The bundle is empty if the object has displayed itself, or if all of its repr methods
            # failed. Only the second case gets E2B's fields.
            if bundle or not hasattr(type(obj), "_ipython_display_"):
                e2b_fields.add(obj, bundle, include, exclude)
        if is_figure:
            figures.record_shown(obj)
        return bundle, metadata

    def _has_rich_printer(self, cls: type) -> bool:
        """Returns whether a library, such as sympy, has registered a rich printer for the type."""
        plain = self.formatters["text/plain"]
        others = (
            *self.formatters.values(),
            self.ipython_display_formatter,
            self.mimebundle_formatter,
        )
        for formatter in others:
            if formatter is plain:
                continue
            # Read the traits' storage directly. Normal attribute access would take longer than all
            # the rest of the formatting.
            traits = formatter._trait_values
            by_type = traits.get("type_printers", ())
            if cls in by_type or object in by_type or traits.get("singleton_printers"):
                return True
            if ("builtins", cls.__name__) in traits.get("deferred_printers", ()):
                return True
        return False

    def _format_plain(self, obj: Any) -> dict[str, Any]:
        """Returns the bundle of a built-in value, using only the plain text formatter."""
        plain = self.formatters["text/plain"]
        is_short = type(obj) is str or (type(obj) is int and obj.bit_length() < 1000)
        if is_short and plain.type_printers.get(type(obj)) is pretty._repr_pprint:
            return {"text/plain": repr(obj)}
        with _formatting():
            text = plain(obj)
            bundle = {} if text is None else {"text/plain": text}
            e2b_fields.add(obj, bundle)
        return bundle
