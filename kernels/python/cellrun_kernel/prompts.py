"""Replaces input() and getpass() in cells.

They first read the standard input that came with the cell. When that is used up they ask the client
with an input_request, if the request allows it. Otherwise they raise EOFError at once.
"""

import builtins
import getpass
import os
import sys
import threading
from typing import TextIO

from cellrun_kernel import _native
from cellrun_kernel.replacements import Builtin, replace


class Prompts:
    """Holds the input state of the current cell. Creating this object installs the replacements."""

    def __init__(self) -> None:
        # The process id and thread id of the one thread that may ask the client.
        self._asking_thread: tuple[int, int] | None = None
        self._cell_stdin: TextIO | None = None
        self._saved_stdin = sys.stdin
        self._builtin_input = builtins.input
        replace(builtins, "input", Builtin(self.input))
        replace(getpass, "getpass", Builtin(self.getpass))

    def begin_cell(self, may_ask: bool, has_input: bool) -> None:
        """Sets up input for a cell.

        With `may_ask`, the calling thread, and no other, may ask the client. With `has_input`,
        descriptor 0 holds the cell's standard input, and sys.stdin reads from it.
        """
        self._asking_thread = (os.getpid(), threading.get_ident()) if may_ask else None
        if has_input:
            self._saved_stdin = sys.stdin
            self._cell_stdin = sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115

    def end_cell(self) -> None:
        """Undoes `begin_cell`."""
        self._asking_thread = None
        if self._cell_stdin is not None:
            if sys.stdin is self._cell_stdin:
                sys.stdin = self._saved_stdin
            # Close the file, or a variable that still refers to it could read a later cell's input.
            self._cell_stdin.close()
            self._cell_stdin = None

    def input(self, prompt: object = "", /) -> str:
        return self._read(prompt, password=False)

    def getpass(self, prompt: str = "Password: ", stream: object = None, **_: object) -> str:
        return self._read(prompt, password=True)

    def _read(self, prompt: object, password: bool) -> str:
        may_ask = self._asking_thread == (os.getpid(), threading.get_ident())
        if may_ask and self._cell_stdin is not None and sys.stdin is self._cell_stdin:
            if line := self._cell_stdin.readline():
                print(prompt, end="")
                return line.removesuffix("\n")
        elif sys.stdin is not sys.__stdin__:
            # sys.stdin is the cell's standard input, or a file that user code has put there.
            return self._builtin_input(prompt)
        if not may_ask:
            raise EOFError("EOF when reading a line: this cell has no standard input")
        line = _native.request_input(str(prompt), password)
        # Jupyter consoles send this character for Ctrl-D.
        if line == "\x04":
            raise EOFError("EOF when reading a line")
        return line
