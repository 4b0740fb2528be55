"""Makes `inspect` and `multiprocessing` work with the functions and classes that cells define.

Both expect definitions to be in a file, and cells are not. `inspect` finds the source of a class
through the file of its module, so this module records the cell that defined each class. A spawned
process finds functions by running the main script again, so this module sends it the definitions
from the cells instead.
"""

import ast
import contextlib
import functools
import inspect
import pickle
import weakref
from types import CodeType, ModuleType
from typing import Any

from IPython.core.getipython import get_ipython

from cellrun_kernel.import_hooks import when_imported

_cell_file_by_class: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()

_IMPORTS = ast.Import | ast.ImportFrom
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# This code runs in the spawned child, which cannot import this package. It restores the values both
# before and after the definitions, because either may depend on the other.
_REPLAY = """
import contextlib, pickle, sys
namespace = vars(sys.modules["__main__"])
for step in (*imports, *values, *definitions, *values):
    with contextlib.suppress(Exception):
        if isinstance(step, str):
            exec(step, namespace)
        else:
            namespace[step[0]] = pickle.loads(step[1])
"""


def install() -> None:
    """Patches `inspect.getfile` now, and `multiprocessing` when it is imported."""
    getfile = inspect.getfile

    @functools.wraps(getfile)
    def getfile_or_cell(object: Any) -> str:
        cell_file = _cell_file_name(object) if inspect.isclass(object) else None
        return cell_file or getfile(object)

    inspect.getfile = getfile_or_cell
    when_imported("multiprocessing.context", _prefer_fork)
    when_imported("multiprocessing.spawn", _patch_spawn)


def record_classes(statement: CodeType, namespace: dict[str, Any]) -> None:
    """Records the cell of each class that a top-level statement defined. Call this after it ran."""
    for constant in statement.co_consts:
        if type(constant) is CodeType:
            defined = namespace.get(constant.co_name)
            if issubclass(type(defined), type):
                # A metaclass may make the class unhashable.
                with contextlib.suppress(TypeError):
                    _cell_file_by_class.setdefault(defined, statement.co_filename)  # type: ignore[arg-type]


def _cell_file_name(cls: type) -> str | None:
    """Returns the file name of the cell that defined a class, or None if no cell is known to."""
    if getattr(cls, "__module__", None) != "__main__":
        return None
    outermost = get_ipython().user_ns.get(cls.__qualname__.partition(".")[0])
    for candidate in (cls, outermost):
        if inspect.isfunction(candidate):
            return candidate.__code__.co_filename
        with contextlib.suppress(TypeError, KeyError):
            return _cell_file_by_class[candidate]
    return None


def _prefer_fork(module: Any) -> None:
    """Makes "fork" the default start method, which it no longer is in Python 3.14.

    Only a forked process has everything that the cells have created.
    """
    module._default_context._default_context = module._concrete_contexts["fork"]


def _patch_spawn(module: Any) -> None:
    """Adds a `_Replay` to the data that multiprocessing pickles for each spawned process."""
    prepare = module.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_cells(name: str) -> dict[str, Any]:
        return prepare(name) | {"cellrun_replay": _Replay()}

    module.get_preparation_data = prepare_with_cells


class _Replay:
    """An object that, when a spawned child unpickles it, recreates the cells' definitions there.

    The child gets the top-level imports, functions and classes, and the variables that they name.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        shell = get_ipython()
        statements: list[ast.stmt] = []
        for source in shell.history_manager.input_hist_parsed:
            with contextlib.suppress(SyntaxError, ValueError):
                statements += ast.parse(source).body

        definitions = [s for s in statements if isinstance(s, _DEFINITIONS)]
        used = {n.id for d in definitions for n in ast.walk(d) if isinstance(n, ast.Name)}
        imports = [ast.unparse(s) for s in statements if isinstance(s, _IMPORTS)]
        values = []
        for name in used & (shell.user_ns.keys() - shell.user_ns_hidden.keys()):
            # Import the module by name, because the cell's own import may not be at the top level,
            # for example inside a `try`.
            if isinstance(shell.user_ns[name], ModuleType):
                imports.append(f"import {shell.user_ns[name].__name__} as {name}")
            else:
                with contextlib.suppress(Exception):
                    values.append((name, pickle.dumps(shell.user_ns[name])))

        steps = {
            "imports": imports,
            "values": values,
            "definitions": [*map(ast.unparse, definitions)],
        }
        return exec, (_REPLAY, steps)
