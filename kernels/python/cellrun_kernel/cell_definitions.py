"""Makes what cells define as usable as what a script defines, though cells are in no file.

inspect finds a class's source by its module's file, and a spawned process finds functions by
running the main script again.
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

_cell_of_class: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()

_IMPORTS = ast.Import | ast.ImportFrom
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

# Runs in the spawned child, where this package cannot be imported. Values come both before and
# after the definitions, since either may need the other.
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
    getfile = inspect.getfile

    @functools.wraps(getfile)
    def getfile_or_cell(object: Any) -> str:
        return (inspect.isclass(object) and _find_cell(object)) or getfile(object)

    inspect.getfile = getfile_or_cell
    when_imported("multiprocessing.context", _prefer_fork)
    when_imported("multiprocessing.spawn", _adapt_spawn)


def note_classes(statement: CodeType, namespace: dict[str, Any]) -> None:
    """Call after a top-level statement has run."""
    for constant in statement.co_consts:
        if type(constant) is CodeType:
            defined = namespace.get(constant.co_name)
            if issubclass(type(defined), type):
                with contextlib.suppress(TypeError):  # its metaclass may make it unhashable
                    _cell_of_class.setdefault(defined, statement.co_filename)  # type: ignore[arg-type]


def _find_cell(cls: type) -> str | None:
    if getattr(cls, "__module__", None) != "__main__":
        return None
    outermost = get_ipython().user_ns.get(cls.__qualname__.partition(".")[0])
    for candidate in (cls, outermost):
        if inspect.isfunction(candidate):
            return candidate.__code__.co_filename
        with contextlib.suppress(TypeError, KeyError):
            return _cell_of_class[candidate]
    return None


def _prefer_fork(module: Any) -> None:
    """Python 3.14 changed the default, but only a fork has everything that the cells made."""
    module._default_context._default_context = module._concrete_contexts["fork"]


def _adapt_spawn(module: Any) -> None:
    prepare = module.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_cells(name: str) -> dict[str, Any]:
        return prepare(name) | {"cellrun_replay": _Replay()}

    module.get_preparation_data = prepare_with_cells


class _Replay:
    """Unpickling this gives a child the cells' imports and definitions, and the values they use."""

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
            if isinstance(shell.user_ns[name], ModuleType):  # its import may be inside a `try`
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
