"""A placeholder for the cells' event loop, which `shell.Shell` uses until asyncio is imported.

Importing asyncio would take a tenth of the kernel's start-up time, and many cells never need it.
"""

import contextlib
import importlib
from typing import Any

from cellrun_kernel.import_hooks import when_imported


class LazyLoop:
    """Has the methods of `event_loop.CellLoop`, and replaces itself with one as `shell.loop`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._is_in_cell = False

    def install(self) -> None:
        self._shell.loop = self
        when_imported("asyncio", self._switch_to_real_loop)

    def _switch_to_real_loop(self, asyncio: Any) -> None:
        from cellrun_kernel.event_loop import CellLoop

        self._shell.loop = CellLoop()
        if self._is_in_cell:
            self._shell.loop.enter()

    def enter(self) -> None:
        self._is_in_cell = True

    def leave(self) -> None:
        self._is_in_cell = False

    def run_statement(self, statement: Any) -> None:
        """Imports asyncio, which replaces this object, and runs the statement on the real loop."""
        importlib.import_module("asyncio")
        self._shell.loop.run_statement(statement)

    def has_background_work(self) -> bool:
        return False

    def keeping_tasks(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def after_fork(self) -> None:
        """Does nothing, because there is no loop to repair yet."""
