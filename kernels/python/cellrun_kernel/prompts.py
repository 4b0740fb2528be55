"""input() and getpass(): they ask the client when it offers stdin, and otherwise fail at once."""

import builtins
import getpass
import os
import sys
import threading

from cellrun_kernel import _native


class Prompts:
    def __init__(self) -> None:
        self._asker: tuple[int, int] | None = None
        self._read_stdin = builtins.input
        builtins.input = self.input
        getpass.getpass = self.getpass

    def allow(self, allowed: bool) -> None:
        """Let the calling thread ask the client, or let nobody."""
        self._asker = (os.getpid(), threading.get_ident()) if allowed else None

    def input(self, prompt: object = "", /) -> str:
        return self._read(prompt, password=False)

    def getpass(self, prompt: str = "Password: ", stream: object = None, **_: object) -> str:
        return self._read(prompt, password=True)

    def _read(self, prompt: object, password: bool) -> str:
        if sys.stdin is not sys.__stdin__:  # scripts feed input() by replacing sys.stdin
            return self._read_stdin(prompt)
        if self._asker != (os.getpid(), threading.get_ident()):
            raise EOFError("EOF when reading a line: this cell has no standard input")
        line = _native.ask(str(prompt), password)
        if line == "\x04":  # how consoles send Ctrl-D
            raise EOFError("EOF when reading a line")
        return line
