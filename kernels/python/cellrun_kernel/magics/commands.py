"""The line magics that ipykernel adds to IPython's. Each function's docstring is its help text.

A magic that needs a screen or a notebook says so on stderr. It does not fail the cell, because it
would not fail in ipykernel.
"""

import importlib.util
import re
import shlex
import shutil
import sys
from pathlib import Path

from IPython.core import page
from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.extensions.storemagic import StoreMagics

from cellrun_kernel import shell_commands
from cellrun_kernel.magics import explain


def store(line: str) -> None:
    """Keeps variables and aliases on disk, for other contexts and for after a restart.

    %store NAME...      stores them
    %store              lists the stored variables
    %store -r [NAME...] restores those, or all
    %store -d NAME      forgets one
    %store -z           forgets all variables
    %store NAME >FILE   writes a value to a file, or appends it with >>
    """
    shell = get_ipython()
    if "StoreMagics" not in shell.magics_manager.registry:
        # This also puts IPython's own %store in the place of this function.
        shell.register_magics(StoreMagics)
    shell.magics_manager.registry["StoreMagics"].store(line)


def clear(line: str) -> None:
    """Clears the cell's output, in a client that can do that."""
    get_ipython().display_pub.clear_output()


def less(line: str) -> None:
    """Shows a file: %less FILE"""
    name = line.strip()
    if not name:
        raise UsageError("Missing filename.")
    if name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    page.page(Path(name).expanduser().read_text(errors="replace"))


more = less


def man(line: str) -> None:
    """Shows a manual page: %man NAME"""
    if shutil.which("man") is None:
        explain("%man needs the program man, which is not installed; try !COMMAND --help")
        return
    _, text = shell_commands.capture(f"man {line}")
    # man may make a letter bold or underlined by striking over it after a backspace.
    page.page(re.sub(".\b", "", text))


def uv(line: str) -> None:
    """Runs uv on this kernel's environment: %uv pip install NAME"""
    python = shlex.quote(sys.executable)
    if importlib.util.find_spec("uv") is not None:
        program = f"{python} -m uv"
    elif shutil.which("uv") is not None:
        program = "uv"
    else:
        raise UsageError("uv is not installed. Use %pip, or first run: %pip install uv")
    get_ipython().system(f"UV_PYTHON={python} {program} {line}")


def edit(line: str) -> None:
    """Does nothing, because the kernel has no editor."""
    explain("%edit has no editor to open; show a file with %pycat, and write it with %%writefile")


def autosave(line: str) -> None:
    """Does nothing, because the kernel does not save notebooks."""
    if not line.strip().isdigit():
        raise UsageError(f"%autosave requires an integer, got {line!r}")
    explain("%autosave has no effect, because the kernel does not save notebooks")


def subshell(line: str) -> None:
    """Does nothing, because the kernel has no subshells."""
    explain("%subshell has nothing to show, because this kernel has no subshells")


def connect_info(line: str) -> None:
    """Prints what another Jupyter client needs to connect to this kernel."""
    path = _connection_file("%connect_info")
    if path is not None:
        print(Path(path).read_text().rstrip())
        print(f"\nTo connect, run: jupyter console --existing {shlex.quote(path)}")


def qtconsole(line: str) -> None:
    """Says how to open a Qt console on this kernel."""
    path = _connection_file("%qtconsole")
    if path is not None:
        explain(
            f"%qtconsole opens no window; run: jupyter qtconsole --existing {shlex.quote(path)}"
        )


def _connection_file(magic: str) -> str | None:
    """Returns the kernel's connection file, or explains why no other client can connect."""
    if not get_ipython().serves_jupyter:
        explain(
            f"{magic} is not available, because the cellrun server is this kernel's only client"
        )
        return None
    return sys.orig_argv[sys.orig_argv.index("-f") + 1]
