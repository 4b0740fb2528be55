"""Writes the `text` of a result: in C for collections of plain values, and else with IPython.

Both ways give the same text. The C printer (kernels/python/pretty.c) is used only while IPython has
its default printers for the types involved, so %precision and a library's own printers still apply.
"""

import sys
import types
from typing import Any

from IPython.core.formatters import PlainTextFormatter
from IPython.core.getipython import get_ipython
from IPython.lib import pretty

from cellrun_kernel import _native
from cellrun_kernel.import_hooks import is_instance

_COLLECTIONS = (list, tuple, dict, set, frozenset)
_DEFAULT_PRINTERS = {cls: pretty._type_pprinters[cls] for cls in (*_COLLECTIONS, int, str)}
_DEFAULT_SINGLETONS = dict(pretty._singleton_pprinters)

# The printers that show a collection as a call, such as `Counter({'a': 1})`.
_CALL_PRINTERS = (
    pretty._counter_pprint,
    pretty._defaultdict_pprint,
    pretty._deque_pprint,
    pretty._ordereddict_pprint,
)
# The printers of classes and functions, which appear as the factory of a defaultdict.
_NAME_PRINTERS = (pretty._type_pprint, pretty._function_pprint)

# The types whose repr is one short line, by module and name.
_SIMPLE_TYPES = (
    ("builtins", "bytes"),
    ("builtins", "complex"),
    ("builtins", "range"),
    ("datetime", "date"),
    ("datetime", "time"),
    ("datetime", "timedelta"),
    ("enum", "Enum"),
    ("numbers", "Number"),
    ("numpy", "generic"),
    ("pathlib", "PurePath"),
    ("uuid", "UUID"),
)

# IPython's method without its decorator, which would hide a NotImplementedError from `__repr__`.
_format_with_ipython = PlainTextFormatter.__call__.__wrapped__


class TextFormatter(PlainTextFormatter):
    def __call__(self, obj: Any) -> str | None:
        """Returns the value's text. If there is none, reports the exception and returns None."""
        try:
            return self._format_in_c(obj) or _format_with_ipython(self, obj)
        except Exception:
            get_ipython().showtraceback(sys.exc_info())
            return None

    def _format_in_c(self, obj: Any) -> str | None:
        """Returns the text of a collection, or None if IPython must write it."""
        cls = type(obj)
        if not issubclass(cls, _COLLECTIONS) and cls.__module__ != "collections":
            return None
        if not self._has_default_settings():
            return None
        describer = _Describer(self)
        return _native.pretty(obj, self.max_width, pretty._sorted_for_pprint, describer.describe)

    def _has_default_settings(self) -> bool:
        printers = self.type_printers
        return (
            self.pprint
            and (self.max_seq_length, self.newline, self.float_format) == (0, "\n", "%r")
            and self.singleton_printers == _DEFAULT_SINGLETONS
            and _DEFAULT_PRINTERS.items() <= printers.items()
            and _is_float_printer(printers.get(float))
        )


def _is_float_printer(printer: object) -> bool:
    """Returns whether this is the formatter's own printer of floats, which obeys %precision."""
    return getattr(printer, "__module__", None) == PlainTextFormatter.__module__


def _has_simple_repr(value: object) -> bool:
    """Returns whether the value's repr is likely to be one line, and is safe to call twice."""
    cls = type(value)
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    is_dataclass = hasattr(cls, "__dataclass_fields__")
    if is_named_tuple or is_dataclass:
        return True
    return any(is_instance(value, module, name) for module, name in _SIMPLE_TYPES)


class _CallRecorder:
    """Stands in for IPython's printer, to get the CallExpression from one of `_CALL_PRINTERS`."""

    def pretty(self, call: Any) -> None:
        self.call = call


class _Describer:
    """Tells the C printer how IPython shows the values whose types the C printer does not know."""

    def __init__(self, formatter: TextFormatter) -> None:
        self._formatter = formatter
        self._simple_types: set[type] = set()

    def describe(self, value: Any) -> str | tuple[str, tuple[Any, ...]] | None:
        """Returns the value's text, or the start and the arguments of a call, or else None."""
        cls = type(value)
        if cls in self._simple_types:
            text = repr(value)
            return text if text.isprintable() else None

        printer = self._find_printer(cls)
        if printer is pretty._repr_pprint or _is_float_printer(printer):
            if not _has_simple_repr(value):
                return None
            self._simple_types.add(cls)
            return self.describe(value)
        if printer in _NAME_PRINTERS and cls in (type, types.FunctionType):
            text = pretty.pretty(value)
            return text if text.isprintable() else None
        if printer in _CALL_PRINTERS and cls.__module__ == "collections":
            recorder = _CallRecorder()
            printer(value, recorder, False)
            call = recorder.call
            return None if call.kwargs else (f"{call.name}(", call.args)
        return None

    def _find_printer(self, cls: type) -> Any:
        """Returns the printer that IPython would choose for a type, or None for a custom one."""
        by_type, by_name = self._formatter.type_printers, self._formatter.deferred_printers
        for base in cls.__mro__[:-1]:
            printer = by_type.get(base) or by_name.get((base.__module__, base.__name__))
            if printer is not None or "_repr_pretty_" in vars(base):
                return printer
            if "__repr__" in vars(base):
                return pretty._repr_pprint
        return None
