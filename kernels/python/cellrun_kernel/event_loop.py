"""One asyncio loop for all cells, arranged so that notebook code and script code both work.

A notebook's loop is always running, so any statement can call create_task. A script has no running
loop, so any statement can call asyncio.run. Here the loop really runs only for a statement that
awaits, and between cells. For other statements it is merely registered as the running one, and
steps aside for whatever wants to run a loop itself.
"""

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

Statement = Coroutine[Any, Any, Any]


class CellLoop:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._host: _Host | None = None

        base = asyncio.BaseEventLoop
        entries = [(asyncio, "run"), (base, "run_until_complete"), (base, "run_forever")]
        if hasattr(asyncio, "Runner"):
            entries += [(asyncio.Runner, "run"), (asyncio.Runner, "close")]
        for owner, name in entries:
            setattr(owner, name, self._stepping_aside(getattr(owner, name)))

    def _stepping_aside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            loop = asyncio._get_running_loop()
            if loop is None or loop is not self._loop or loop.is_running():
                return function(*args, **kwargs)
            asyncio._set_running_loop(None)
            try:
                return function(*args, **kwargs)
            finally:
                asyncio._set_running_loop(loop)

        return wrapper

    def enter(self) -> None:
        """Call before each top-level statement, since the last one may have closed the loop."""
        if threading.current_thread() is not threading.main_thread():
            return
        running = asyncio._get_running_loop()
        if running is None or running.is_closed():
            asyncio._set_running_loop(self._open())

    def leave(self) -> None:
        asyncio._set_running_loop(None)

    def _open(self) -> asyncio.AbstractEventLoop:
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.SelectorEventLoop()
            self._host = None
            asyncio.set_event_loop(self._loop)
        return self._loop

    def complete(self, statement: Statement) -> None:
        """Run a statement that awaits."""
        if self._host is None or self._host.task.done():
            self._host = _Host(self._open())
        self._host.complete(statement)

    def run_until_readable(self, fd: int) -> None:
        """Let tasks, timers and servers go on between cells."""
        loop: Any = self._loop
        if loop is None or loop.is_closed():
            return
        # The selector always holds the loop's own wake-up socket.
        if not (
            loop._ready or loop._scheduled or len(loop._selector.get_map()) > 1 or self._busy()
        ):
            return
        loop.add_reader(fd, loop.stop)
        try:
            loop.run_forever()
        finally:
            loop.remove_reader(fd)

    def _busy(self) -> bool:
        return self._host is not None or bool(asyncio.all_tasks(self._loop))


class _Host:
    """The one task that runs every awaiting statement.

    Task groups and cancel scopes must be left in the task that entered them, perhaps cells ago.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._work: asyncio.Queue[tuple[Statement, contextvars.Context]] = asyncio.Queue()
        self._outcome: tuple[BaseException | None, contextvars.Context] | None = None
        self.task = loop.create_task(self._serve(), name="cell")
        self.task._log_destroy_pending = False  # type: ignore[attr-defined]

    async def _serve(self) -> None:
        while True:
            statement, context = await self._work.get()
            _adopt(context)
            error = None
            try:
                await statement
            except GeneratorExit:
                raise
            except BaseException as raised:
                error = raised
            if isinstance(error, asyncio.CancelledError) and hasattr(self.task, "uncancel"):
                self.task.uncancel()
            self._outcome = (error, contextvars.copy_context())
            self._loop.stop()

    def complete(self, statement: Statement) -> None:
        self._outcome = None
        self._work.put_nowait((statement, contextvars.copy_context()))
        try:
            error = self._run()
        except (KeyboardInterrupt, SystemExit) as interrupt:
            # It came while the statement was waiting: let its `finally` blocks run.
            self.task.cancel()
            cancelled = self._run()
            frames = cancelled.__traceback__ if cancelled is not None else None
            raise interrupt.with_traceback(frames) from None
        if error is not None:
            raise error

    def _run(self) -> BaseException | None:
        stop = self._stop
        self.task.add_done_callback(stop)
        try:
            while self._outcome is None and not self.task.done():
                self._loop.run_forever()
        finally:
            self.task.remove_done_callback(stop)
        if self._outcome is None:
            return asyncio.CancelledError()
        error, context = self._outcome
        self._outcome = None
        _adopt(context)
        return error

    def _stop(self, _: object) -> None:
        self._loop.stop()


def _adopt(context: contextvars.Context) -> None:
    for variable, value in context.items():
        variable.set(value)
