"""The pickler for saved contexts. It extends the one for child processes to keep more sharing."""

import contextlib
import functools
import gc
import mmap
import sys
from collections.abc import Iterator
from typing import Any

from cellrun_kernel import cell_definitions

_by_value = cell_definitions.by_value()

# Objects that stand for a module's state. A name that refers to one must not get a private copy.
_MODULE_STATE = [
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("os", "environ"),
    ("os", "environb"),
    ("matplotlib", "rcParams"),
]

# What `__reduce_ex__` has returned for each polars object, by the object's id.
_polars_objects: dict[int, Any] = {}


@contextlib.contextmanager
def polars_reduced() -> Iterator[None]:
    """Serializes polars' objects ahead of a fork, where polars would wait for its lost threads."""
    polars = sys.modules.get("polars")
    kinds = (polars.DataFrame, polars.Series, polars.LazyFrame) if polars else ()
    found = [each for each in gc.get_objects() if issubclass(type(each), kinds)] if kinds else []
    try:
        for each in found:
            try:
                _polars_objects[id(each)] = each.__reduce_ex__(5)
            except (Exception, vars(polars)["exceptions"].PanicException) as error:
                _polars_objects[id(each)] = TypeError(str(error))
        yield
    finally:
        _polars_objects.clear()


class _EmptyCell:
    """Loads as an empty closure cell."""

    def __reduce__(self) -> Any:
        return _by_value.cloudpickle._make_empty_cell, ()


def _reduce_memmap(array: Any) -> Any:
    """Opens the file again. numpy would copy the data, and later writes would miss the file."""
    if not isinstance(array.base, mmap.mmap):
        raise TypeError("cannot pickle a part of a writable memmap")
    order = "C" if array.flags.c_contiguous else "F"
    return type(array), (array.filename, array.dtype, "r+", array.offset, array.shape, order)


class Pickler(_by_value.Pickler):  # type: ignore[name-defined]
    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._cells: dict[int, _EmptyCell] = {}  # by the id of the real cell
        self._module_state = {
            id(vars(sys.modules[module]).get(name)): (module, name)
            for module, name in _MODULE_STATE
            if module in sys.modules
        }

    def _reduce_function(self, function: Any) -> Any:
        """Gives closures that share a variable the same cell."""
        make, arguments, *rest = super()._reduce_function(function)
        if make is _by_value._make_function:
            cells = function.__closure__ or ()
            arguments += (tuple(self._cells.setdefault(id(cell), _EmptyCell()) for cell in cells),)
        return make, arguments, *rest

    def reduce_other(self, obj: Any) -> Any:
        kind = type(obj)
        if id(obj) in self._module_state:
            return _by_value.module_attribute, self._module_state[id(obj)]
        if id(obj) in _polars_objects:
            if isinstance(reduced := _polars_objects[id(obj)], Exception):
                raise reduced
            return reduced
        if kind is functools.cached_property:
            return kind, (obj.func,), {"attrname": obj.attrname}
        if kind.__name__ == "memmap" and kind.__module__ == "numpy" and obj.mode in ("r+", "w+"):
            return _reduce_memmap(obj)
        # The base class would replace a lock with a new one. Refuse it, so that it is reported.
        if kind.__module__ == "_thread":
            return NotImplemented
        return super().reduce_other(obj)
