"""Makes the magics that expect a person at a screen work without one, or say why they cannot.

These are the debugger, the questions of %reset and %save, and the windows of %gui and %matplotlib.
"""

import functools
from typing import Any

from IPython.core.error import StdinNotImplementedError, UsageError
from IPython.core.getipython import get_ipython
from IPython.utils import io

from cellrun_kernel.import_hooks import when_imported
from cellrun_kernel.magics import explain

_NEEDS_INPUT = "it reads commands, and this cell has no input; send `stdin` or `allow_stdin`"

# How the names of matplotlib's backends start, for those that open a window and for those that
# need a notebook's JavaScript.
_WINDOW_BACKENDS = ("gtk", "macosx", "osx", "qt", "tk", "wx")
_NOTEBOOK_BACKENDS = ("ipympl", "nbagg", "notebook", "webagg", "widget")

_ask_yes_no = io.ask_yes_no


def install() -> None:
    when_imported("pdb", _patch_pdb)
    # %history calls this function directly, and the other magics call the shell's method.
    io.ask_yes_no = ask_yes_no


def ask_yes_no(prompt: str, default: str | None = None, interrupt: str | None = None) -> bool:
    """Asks a magic's question. Without input, raises the error that the magics take as a yes."""
    if not get_ipython().has_input:
        raise StdinNotImplementedError("this cell has no standard input")
    return _ask_yes_no(prompt, default, interrupt)


def _patch_pdb(pdb: Any) -> None:
    """Makes every debugger say why it quits at once in a cell that has no input."""
    quit_at_end_of_input = pdb.Pdb.do_EOF

    @functools.wraps(quit_at_end_of_input)
    def do_EOF(debugger: Any, argument: str) -> Any:
        if not get_ipython().has_input:
            explain(f"the debugger has quit, because {_NEEDS_INPUT}")
        return quit_at_end_of_input(debugger, argument)

    pdb.Pdb.do_EOF = do_EOF


def debug_error(error: BaseException) -> None:
    """Starts the debugger on the error that a cell has just raised, for %pdb."""
    if not isinstance(error, Exception) or isinstance(error, UsageError):
        return
    if type(error).__name__ == "BdbQuit":
        return
    if get_ipython().has_input:
        get_ipython().debugger(force=True)
    else:
        explain(f"%pdb cannot start the debugger, because {_NEEDS_INPUT}")


def choose_backend(name: str | None) -> str | None:
    """Returns the backend that %matplotlib asks for, or inline if nobody could see its figures."""
    unusable: tuple[str, ...] = _WINDOW_BACKENDS
    if not get_ipython().serves_jupyter:
        unusable += _NOTEBOOK_BACKENDS
    if name is None or not name.lower().startswith(unusable):
        return name
    explain(f"%matplotlib {name} needs a screen, so figures stay inline")
    return "inline"


def enable_gui(gui: str | None = None) -> None:
    """Explains that %gui has no effect, unless the named event loop needs nothing from it."""
    if gui not in (None, "asyncio", "inline", *_NOTEBOOK_BACKENDS):
        explain(f"%gui {gui} has no effect, because the kernel runs no event loop but asyncio's")
