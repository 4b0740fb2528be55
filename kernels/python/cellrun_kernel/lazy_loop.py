"""Stands for the cells' event loop until asyncio is imported, which takes a tenth of start-up."""

import importlib
from typing import Any

from cellrun_kernel.import_hooks import when_imported


class LazyLoop:
    """Has the methods of event_loop.CellLoop, which replaces it as `shell.loop`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._is_in_cell = False

    def install(self) -> None:
        self._shell.loop = self
        when_imported("asyncio", self._give_way)

    def _give_way(self, asyncio: Any) -> None:
        from cellrun_kernel.event_loop import CellLoop

        self._shell.loop = CellLoop()
        if self._is_in_cell:
            self._shell.loop.enter()

    def enter(self) -> None:
        self._is_in_cell = True

    def leave(self) -> None:
        self._is_in_cell = False

    def complete(self, statement: Any) -> None:
        importlib.import_module("asyncio")
        self._shell.loop.complete(statement)

    def has_background_work(self) -> bool:
        return False

    def after_fork(self) -> None:
        """There is no loop to mend."""
