"""Finds cellrun's compiled programs, which a wheel holds in the package's directory bin/."""

import os
import sys
from pathlib import Path

_COMMANDS_THAT_RUN_CELLS = ("serve", "gateway", "doctor", "install-kernel")


def program() -> Path:
    """Returns the `cellrun` executable: $CELLRUN_PROGRAM if that is set, or the package's own."""
    return Path(os.environ.get("CELLRUN_PROGRAM") or Path(__file__).parent / "bin/cellrun")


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
