"""Makes `inspect` and `multiprocessing` work with the functions and classes that cells define.

Both expect definitions to be in a file, and cells are not. `inspect` finds the source of a class
through the file of its module, so this module records the cell that defined each class. The package
`processes` deals with `multiprocessing`, and this module loads that package when it is needed.
"""

import contextlib
import functools
import inspect
import weakref
from types import CodeType
from typing import Any

from IPython.core.getipython import get_ipython

from cellrun_kernel.import_hooks import when_imported

_cell_file_by_class: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def install() -> None:
    """Patches `inspect.getfile` now, and `multiprocessing` when it is imported."""
    getfile = inspect.getfile

    @functools.wraps(getfile)
    def getfile_or_cell(object: Any) -> str:
        cell_file = _cell_file_name(object) if inspect.isclass(object) else None
        return cell_file or getfile(object)

    inspect.getfile = getfile_or_cell
    when_imported("multiprocessing.context", _prefer_fork)
    for name in ("connection", "pool", "popen_fork", "popen_forkserver", "spawn"):
        when_imported(f"multiprocessing.{name}", _patch_multiprocessing)
    when_imported("concurrent.futures.process", _patch_multiprocessing)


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


def _patch_multiprocessing(module: Any) -> None:
    _process_hooks().PATCHES[module.__name__](module)


def _share_namespace() -> None:
    """Tells the package `processes` where the cells' globals are, before its other imports."""
    from cellrun_kernel.processes import receiver

    # `__main__` may be a script that `%run` is running. The other modules import this name.
    receiver.namespace = get_ipython().user_global_ns


def by_value() -> Any:
    """Returns the module `processes.by_value`, which pickles what cells define."""
    _share_namespace()
    from cellrun_kernel.processes import by_value

    return by_value


@functools.cache
def _process_hooks() -> Any:
    """Returns the module `processes.hooks`, which the first call imports and installs."""
    _share_namespace()
    from cellrun_kernel.processes import hooks

    hooks.install_in_kernel(get_ipython())
    return hooks
