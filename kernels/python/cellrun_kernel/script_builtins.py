"""`exit`, `quit` and `open` as scripts know them. IPython's take no status, and no descriptor 0."""

import builtins
import functools
from typing import Any, NoReturn


def _exit(code: object = None) -> NoReturn:
    raise SystemExit(code) if code is not None else SystemExit


@functools.wraps(builtins.open)
def _open(file: Any, *args: Any, **kwargs: Any) -> Any:
    if type(file) is int and file <= 2 and len(args) < 6:
        kwargs["closefd"] = False  # later cells still need it
    return builtins.open(file, *args, **kwargs)


EXITS = {"exit": _exit, "quit": _exit}
NAMES = {**EXITS, "open": _open}
