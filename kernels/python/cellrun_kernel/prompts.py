"""input() and getpass(): they read the cell's stdin, then ask the client, or else fail at once."""

import builtins
import getpass
import os
import sys
import threading
from typing import TextIO

from cellrun_kernel import _native


class Prompts:
    def __init__(self) -> None:
        self._asker: tuple[int, int] | None = None
        self._given: TextIO | None = None
        self._displaced = sys.stdin
        self._read_stdin = builtins.input
        builtins.input = self.input
        getpass.getpass = self.getpass

    def begin_cell(self, may_ask: bool, has_input: bool) -> None:
        """With `may_ask`, the calling thread alone may ask the client."""
        self._asker = (os.getpid(), threading.get_ident()) if may_ask else None
        if has_input:
            self._displaced = sys.stdin
            self._given = sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115

    def end_cell(self) -> None:
        self._asker = None
        if self._given is not None:
            if sys.stdin is self._given:
                sys.stdin = self._displaced
            self._given.close()  # or a name that was bound to it would read a later cell's
            self._given = None

    def input(self, prompt: object = "", /) -> str:
        return self._read(prompt, password=False)

    def getpass(self, prompt: str = "Password: ", stream: object = None, **_: object) -> str:
        return self._read(prompt, password=True)

    def _read(self, prompt: object, password: bool) -> str:
        may_ask = self._asker == (os.getpid(), threading.get_ident())
        if may_ask and self._given is not None and sys.stdin is self._given:
            if line := self._given.readline():
                print(prompt, end="")
                return line.removesuffix("\n")
        elif sys.stdin is not sys.__stdin__:  # the cell's own, or one that a script put there
            return self._read_stdin(prompt)
        if not may_ask:
            raise EOFError("EOF when reading a line: this cell has no standard input")
        line = _native.ask(str(prompt), password)
        if line == "\x04":  # how consoles send Ctrl-D
            raise EOFError("EOF when reading a line")
        return line
