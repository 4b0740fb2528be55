"""Adapts libraries at the moment that the user imports them, and never before."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

Adapter = Callable[[Any], None]


class _Watcher:
    """A finder that leaves the finding to the others, and follows the module's code with ours."""

    def __init__(self) -> None:
        self.adapters: dict[str, Adapter] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.adapters or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            self._follow(spec.loader, name)
        return spec

    def _follow(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            if module.__name__ == name and name in self.adapters:
                _adapt(self.adapters.pop(name), module)

        loader.exec_module = exec_module


def _adapt(adapter: Adapter, module: Any) -> None:
    try:
        adapter(module)
    except Exception as error:  # a user's own module of that name, or a version we do not know
        print(f"cellrun: could not adapt {module.__name__}: {error!r}", file=sys.stderr)


_watcher = _Watcher()


def when_imported(name: str, adapter: Adapter) -> None:
    if name in sys.modules:
        _adapt(adapter, sys.modules[name])
        return
    _watcher.adapters[name] = adapter
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def is_instance(value: object, module: str, class_name: str) -> bool:
    """isinstance, for a class whose module may not be imported."""
    cls = getattr(sys.modules.get(module), class_name, None)
    return isinstance(cls, type) and issubclass(type(value), cls)
