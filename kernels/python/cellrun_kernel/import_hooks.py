"""Lets the kernel patch a library at the moment that the user's code imports it.

The kernel never imports libraries such as pandas or matplotlib itself: they may not be installed,
and they would slow down its start.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

Callback = Callable[[Any], None]


class _ImportWatcher:
    """A finder on sys.meta_path that runs a callback just after a watched module has executed.

    It lets the other finders locate the module, and only wraps the loader that they return.
    """

    def __init__(self) -> None:
        self.callbacks: dict[str, Callback] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.callbacks or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            self._wrap_loader(spec.loader, name)
        return spec

    def _wrap_loader(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ == name and name in self.callbacks:
                # The module keeps its loader, which could not be pickled with this function in it.
                if type(loader) is SourceFileLoader:
                    vars(loader).pop("exec_module", None)
                _run_callback(self.callbacks.pop(name), module)

        loader.exec_module = exec_module


def _run_callback(callback: Callback, module: Any) -> None:
    """Runs a callback, and prints its failure on stderr instead of breaking the user's import."""
    try:
        callback(module)
    # The module may be the user's own of the same name, or a version that is not known here.
    except Exception as error:
        print(f"cellrun: could not adapt {module.__name__}: {error!r}", file=sys.stderr)


_watcher = _ImportWatcher()


def when_imported(name: str, callback: Callback) -> None:
    """Calls `callback` once with the module `name`, after its import or now if it is imported.

    A name can have only one pending callback.
    """
    if name in sys.modules:
        _run_callback(callback, sys.modules[name])
        return
    _watcher.callbacks[name] = callback
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def is_instance(value: object, module: str, class_name: str) -> bool:
    """Returns whether the value is an instance of a class, without importing its module."""
    cls = getattr(sys.modules.get(module), class_name, None)
    return isinstance(cls, type) and issubclass(type(value), cls)
