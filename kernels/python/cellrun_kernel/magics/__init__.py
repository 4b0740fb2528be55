"""The magics that ipykernel adds to IPython's, and what IPython's own magics need from this kernel.

`commands` has the magics, and is imported when one of them is first used. `database` keeps the
values of %store, `history` answers %history and %rerun, and `interactive` has the parts that
expect a person, such as the debugger.
"""

import importlib
import sys
from typing import Any

_NAMES = (
    "autosave",
    "clear",
    "connect_info",
    "edit",
    "less",
    "man",
    "more",
    "qtconsole",
    "store",
    "subshell",
    "uv",
)


class _LazyMagic:
    """Stands in for a function of `commands`. IPython 8 would not list a lazy magic of its own."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    @property
    def __wrapped__(self) -> Any:
        return getattr(importlib.import_module(f"{__name__}.commands"), self.__name__)

    def __call__(self, line: str) -> Any:
        return self.__wrapped__(line)

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return self.__wrapped__.__doc__


def explain(text: str) -> None:
    """Prints one line on the cell's stderr, to say why a magic does less than in a notebook."""
    print(f"cellrun: {text}", file=sys.stderr)


def register(shell: Any) -> None:
    for name in _NAMES:
        shell.register_magic_function(_LazyMagic(name), "line", name)
