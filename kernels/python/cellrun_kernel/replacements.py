"""Makes the kernel's replacements of standard functions pickle as the originals do.

pickle, cloudpickle and dill send a function as its module and its name, if that name leads back to
the function. Otherwise they fail, or send the kernel's own code to a process that cannot import it.
So a replacement takes the original's names, and is stored in the original's own module too.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any


def replace(module: Any, name: str, replacement: Any) -> None:
    """Replaces a module's function, also in the module that defines it and under its name there."""
    original = getattr(module, name)
    functools.update_wrapper(replacement, original)
    setattr(module, name, replacement)
    setattr(sys.modules[original.__module__], original.__name__, replacement)


class Builtin:
    """Wraps a function, so that like a built-in one it does not become a method inside a class.

    Pass the object to `replace`. If the original stays in its module, give its `path` instead, as
    "MODULE:NAME". The object is then unpickled as that original.
    """

    __name__: str

    def __init__(self, function: Callable[..., Any], path: str | None = None) -> None:
        self._function, self._path = function, path
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._path is None:
            return self.__name__
        import pkgutil

        return pkgutil.resolve_name, (self._path,)
