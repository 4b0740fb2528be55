"""One asyncio loop for all cells, arranged so that notebook code and script code both work.

A notebook's loop is always running, so any statement can call create_task. A script has no running
loop, so any statement can call asyncio.run. Here the loop really runs only for a statement that
awaits, and between cells. For other statements it is merely registered as the running one, and
steps aside for whatever wants to run a loop itself.
"""

import asyncio
import contextlib
import contextvars
import functools
import selectors
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import Any

Statement = Coroutine[Any, Any, Any]
Loop = asyncio.AbstractEventLoop


class CellLoop:
    def __init__(self) -> None:
        self._own: Loop | None = None
        self._chosen: Loop | None = None  # by a cell, with set_event_loop
        self._registered: Loop | None = None
        self._host: _Host | None = None

        base = asyncio.BaseEventLoop
        base.run_until_complete = _cancelling_on_interrupt(base.run_until_complete)  # type: ignore[method-assign]
        entries = [(asyncio, "run"), (base, "run_until_complete"), (base, "run_forever")]
        if hasattr(asyncio, "Runner"):
            entries += [(asyncio.Runner, "run"), (asyncio.Runner, "close")]
        for owner, name in entries:
            setattr(owner, name, self._stepping_aside(getattr(owner, name)))
        asyncio.set_event_loop = self._choosing(asyncio.set_event_loop)

    def _is_only_registered(self) -> bool:
        loop = asyncio._get_running_loop()
        if loop is None or loop is not self._registered:
            return False
        return getattr(loop, "_thread_id", None) != threading.get_ident()

    def _stepping_aside(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not self._is_only_registered():
                return function(*args, **kwargs)
            asyncio._set_running_loop(None)
            try:
                return function(*args, **kwargs)
            finally:
                asyncio._set_running_loop(self._registered)

        return wrapper

    def _choosing(self, set_event_loop: Callable[[Loop | None], None]) -> Callable[..., None]:
        @functools.wraps(set_event_loop)
        def wrapper(loop: Loop | None) -> None:
            set_event_loop(loop)
            if self._is_only_registered():
                self._chosen = loop
                self._register()

        return wrapper

    def enter(self) -> None:
        """Call before each top-level statement, since the last one may have closed the loop."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (asyncio._get_running_loop() is None or self._is_only_registered()):
            self._register()

    def leave(self) -> None:
        asyncio._set_running_loop(None)

    def _register(self) -> None:
        loop = self._current()
        # Another implementation, such as uvloop, would not make us step aside.
        self._registered = loop if isinstance(loop, asyncio.BaseEventLoop) else None
        asyncio._set_running_loop(self._registered)

    def _current(self) -> Loop:
        if self._chosen is not None and _is_free(self._chosen):
            return self._chosen
        if self._own is None or not _is_free(self._own):
            self._own = asyncio.SelectorEventLoop()
            asyncio.events.set_event_loop(self._own)
        return self._own

    def complete(self, statement: Statement) -> None:
        """Run a statement that awaits."""
        loop = self._current()
        if self._host is None or self._host.task.done() or self._host.task.get_loop() is not loop:
            self._host = _Host(loop)
        self._host.complete(statement)

    def close(self) -> None:
        if self._own is not None:
            self._own.close()

    def after_fork(self) -> None:
        """Keep the loops, with their tasks and timers, but not their epoll sets and threads."""
        loop: Any
        for loop in {self._own, self._chosen}:
            if isinstance(loop, asyncio.SelectorEventLoop) and not loop.is_closed():
                _reconnect(loop)

    def _for_background(self) -> Any:
        hosting = self._host.task.get_loop() if self._host is not None else None
        return next((loop for loop in (hosting, self._own) if loop and _is_free(loop)), None)

    def has_background_work(self) -> bool:
        """Whether there are tasks, timers or servers that should go on between cells."""
        if (loop := self._for_background()) is None:
            return False
        # The selector always holds the loop's own wake-up socket.
        is_waiting = loop._ready or loop._scheduled or len(loop._selector.get_map()) > 1
        return bool(is_waiting or asyncio.all_tasks(loop))

    def run_until_readable(self, fd: int) -> None:
        loop = self._for_background()
        loop.add_reader(fd, loop.stop)
        try:
            # Either ends the task that raised it, and is found there by whoever awaits that task.
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()
        finally:
            loop.remove_reader(fd)


def _reconnect(loop: Any) -> None:
    for plumbing in (loop._selector, loop._ssock, loop._csock):
        plumbing.close()  # their descriptors are no longer the original's
    loop._selector = selectors.DefaultSelector()
    loop._make_self_pipe()
    loop._thread_id = loop._default_executor = None
    if loop._signal_handlers:
        signal.set_wakeup_fd(loop._csock.fileno())


def _is_free(loop: Loop) -> bool:
    """A cell may have closed it, or given it to a thread."""
    return not loop.is_closed() and not loop.is_running()


def _cancelling_on_interrupt(run_until_complete: Callable[..., Any]) -> Callable[..., Any]:
    """A script would end at an interrupt. Here the loop runs again, and the work would resume."""

    @functools.wraps(run_until_complete)
    def wrapper(loop: Loop, future: Any) -> Any:
        if not _is_free(loop) or asyncio._get_running_loop() is not None:
            return run_until_complete(loop, future)  # for its error
        task = asyncio.ensure_future(future, loop=loop)
        try:
            return run_until_complete(loop, task)
        except KeyboardInterrupt:
            if task.cancel():
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    run_until_complete(loop, task)
            raise

    return wrapper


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
