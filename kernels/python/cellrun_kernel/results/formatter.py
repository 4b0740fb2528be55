"""Builds the MIME bundle of a value, for results and for display().

`DisplayFormatter` extends IPython's class. It adds E2B's fields, skips figures that have been
shown already, and has a fast path for built-in types. A repr method that fails loses only its own
field. The cell fails if nothing is left to show of its result, or of a figure.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core import formatters
from IPython.lib import pretty

from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.results import e2b_fields, failures, figures
from cellrun_kernel.results.plain_text import TextFormatter

Bundle = tuple[dict[str, Any], dict[str, Any]]

# The longest integer that a result shows. By default Python refuses to print more than 4300 digits,
# because printing takes quadratic time.
_MAX_DIGITS = 200_000


@contextmanager
def _long_integers() -> Iterator[None]:
    """Lets Python print longer integers meanwhile."""
    digits = sys.get_int_max_str_digits() if hasattr(sys, "get_int_max_str_digits") else 0
    if 0 < digits < _MAX_DIGITS:
        sys.set_int_max_str_digits(_MAX_DIGITS)
    try:
        yield
    finally:
        if 0 < digits < _MAX_DIGITS:
            sys.set_int_max_str_digits(digits)


# These types have no rich repr methods, so eleven of IPython's twelve formatters would find nothing
# for them.
_BUILTINS = {bool, int, float, str, list, tuple, dict}


# The class has the name of IPython's, because %config finds it by its name.
class DisplayFormatter(formatters.DisplayFormatter):
    def _formatters_default(self) -> dict[str, Any]:
        return {**super()._formatters_default(), "text/plain": TextFormatter(parent=self)}

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> Bundle:
        """Returns the value's MIME bundle and its metadata. An empty bundle shows nothing."""
        is_plain = type(obj) in _BUILTINS and not include and not exclude
        is_plain = is_plain and not self._has_rich_printer(type(obj))
        if is_plain and self._is_shown_by_repr(obj):
            return {"text/plain": repr(obj)}, {}
        is_figure = is_instance(obj, "matplotlib.figure", "Figure")
        if is_figure and figures.was_shown(obj):
            return {}, {}

        bundle: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        with _long_integers(), failures.collect(obj) as failed:
            if is_figure:
                with figures.formatting():
                    bundle, metadata = super().format(obj, include, exclude)
            elif not is_plain:
                bundle, metadata = super().format(obj, include, exclude)
            elif (text := self.formatters["text/plain"](obj)) is not None:
                bundle = {"text/plain": text}
            # An object that has displayed itself has an empty bundle, and a figure that cannot be
            # drawn has no use for a chart.
            has_displayed = not bundle and not failed and hasattr(type(obj), "_ipython_display_")
            is_undrawable = is_figure and failed and failures.is_unshowable(obj, bundle)
            if not has_displayed and not is_undrawable:
                e2b_fields.add(obj, bundle, include, exclude)
        if is_figure:
            figures.record_shown(obj)

        if not failed:
            return bundle, metadata
        is_result = obj is self.parent.displayhook.pending_result
        if (is_result or is_figure) and failures.is_unshowable(obj, bundle):
            failures.fail_cell(failed)
            return {}, {}
        failures.warn(failed)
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

    def _is_shown_by_repr(self, obj: Any) -> bool:
        """Returns whether the value is a string or a short integer with the default printer."""
        is_short = type(obj) is str or (type(obj) is int and obj.bit_length() < 1000)
        printers = self.formatters["text/plain"].type_printers
        return is_short and printers.get(type(obj)) is pretty._repr_pprint
