"""Pickles the value of a global for `sender`: as a copy, or as the import that it came from."""

import contextlib
import io
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any

from cellrun_kernel.processes import by_value
from cellrun_kernel.processes.receiver import namespace
from cellrun_kernel.processes.sender import SCALARS, Pickled


class _GlobalsPickler(by_value.Pickler):
    """Pickles the values of some globals, and the values of all other globals as their names.

    So an object that is part of two globals is still one object in the receiver.
    """

    def __init__(self, file: io.BytesIO, names: tuple[str, ...], owners: dict[int, str]) -> None:
        super().__init__(file)
        self.parts: set[str] = set()
        self._names, self._owners = names, owners

    def persistent_id(self, obj: object) -> str | None:
        name = self._owners.get(id(obj))
        if name is None or name in self._names:
            return None
        self.parts.add(name)
        return name


def _find_import(name: str, value: object) -> tuple[str, str] | None:
    """Returns a module that has the value as an attribute, and the attribute's name."""
    names = [name]
    with contextlib.suppress(Exception):
        names.append(str(value.__name__))  # type: ignore[attr-defined]
    for module_name, module in sys.modules.copy().items():
        if type(module) is ModuleType and vars(module) is not namespace:
            for attribute in names:
                if vars(module).get(attribute) is value:
                    return module_name, attribute
    return None


class _Import:
    """An object that is unpickled as an attribute of a module."""

    def __init__(self, module_and_name: tuple[str, str]) -> None:
        self._module_and_name = module_and_name

    def __reduce__(self) -> by_value.Reduced:
        return by_value.module_attribute, self._module_and_name


def _is_better_imported(value: object) -> bool:
    """Returns whether the receiver should import the value, if a module has it, and not copy it.

    For example, copies of `random.randint` would give every process the same numbers.
    """
    kind = type(value)
    if kind in (*SCALARS, FunctionType) or issubclass(kind, type):
        return False
    is_method = callable(value) and hasattr(kind, "__self__")
    return is_method or kind is object or value is vars(sys.modules["os"])["environ"]


def pickle_globals(
    names: tuple[str, ...], values: dict[str, Any], owners: dict[int, str]
) -> Pickled:
    """Pickles the values of the names as one tuple. `owners` maps each value's id to its name."""
    name, value = names[0], values[names[0]]
    source = _find_import(name, value) if _is_better_imported(value) else None
    if source is None or len(names) > 1:
        file = io.BytesIO()
        pickler = _GlobalsPickler(file, names, owners)
        try:
            pickler.dump(tuple(values[name] for name in names))
            return Pickled(file.getvalue(), "", pickler.parts, pickler.reads)
        except Exception as error:
            # A value that a cell has imported can be imported again.
            source = _find_import(name, value) if len(names) == 1 else None
            if source is None:
                return Pickled(error=f"{type(error).__name__}: {error}")
    return Pickled(pickle.dumps((_Import(source),)))
