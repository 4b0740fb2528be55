"""Finds cellrun's compiled programs, which a wheel holds in the package's directory bin/."""

import os
import sys
from pathlib import Path

import cellrun

_COMMANDS_THAT_RUN_CELLS = ("serve", "gateway", "mcp", "doctor", "install-kernel")


def program() -> Path:
    """Returns the `cellrun` executable: $CELLRUN_PROGRAM if that is set, or the package's own."""
    if os.environ.get("CELLRUN_PROGRAM"):
        return Path(os.environ["CELLRUN_PROGRAM"])
    # After `pip install -e`, the package has two directories: the sources, and what was built.
    paths = [Path(directory, "bin/cellrun") for directory in cellrun.__path__]
    return next((path for path in paths if path.exists()), paths[0])


def command_line(arguments: list[str]) -> list[str]:
    """Returns the command line for `cellrun ARGUMENTS`, such that cells run in this Python.

    The user's own --python or $CELLRUN_PYTHON still wins. The Python is given as an option because
    a variable would be inherited by any other cellrun that a cell or a command starts.
    """
    runs_cells = bool(arguments) and arguments[0] in _COMMANDS_THAT_RUN_CELLS
    if runs_cells and sys.executable and not os.environ.get("CELLRUN_PYTHON", "").strip():
        # Of two --python options, the later one counts.
        arguments = [arguments[0], f"--python={sys.executable}", *arguments[1:]]
    return [str(program()), *arguments]
