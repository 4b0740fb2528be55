"""Versions of `exit`, `quit` and `open` that behave in a cell as they do in a script.

`shell.Shell` installs these in place of IPython's, whose `exit` and `quit` take no exit status, and
whose `open` refuses descriptors such as 0.
"""

import builtins
import functools
from typing import Any, NoReturn

from cellrun_kernel.replacements import Builtin


def exit(code: object = None) -> NoReturn:
    raise SystemExit(code) if code is not None else SystemExit


@functools.wraps(builtins.open)
def _open(file: Any, *args: Any, **kwargs: Any) -> Any:
    if type(file) is int and file <= 2 and len(args) < 6:
        # Keep the standard descriptors open, because later cells still need them.
        kwargs["closefd"] = False
    return builtins.open(file, *args, **kwargs)


EXITS = {name: Builtin(exit, f"builtins:{name}") for name in ("exit", "quit")}
NAMES = {**EXITS, "open": Builtin(_open, "builtins:open")}
