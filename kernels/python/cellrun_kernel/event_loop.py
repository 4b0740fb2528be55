"""The asyncio event loop that all cells share, arranged so that notebook and script code both work.

In a notebook the loop is always running, so any statement can call create_task. In a script no loop
is running, so any statement can call asyncio.run. To allow both, the loop here really runs only
during a statement that awaits, and between cells. During other statements it is only registered
with asyncio as the running loop, and it is unregistered for the duration of any call that runs a
loop itself.

`lazy_loop.LazyLoop` creates the `CellLoop` when asyncio is first imported.
"""

import asyncio
import contextlib
import contextvars
import functools
import selectors
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from cellrun_kernel.replacements import replace

Statement = Coroutine[Any, Any, Any]
Loop = asyncio.AbstractEventLoop


class CellLoop:
    """Manages the cells' event loop. Creating this object patches asyncio, so create only one."""

    def __init__(self) -> None:
        self._default_loop: Loop | None = None
        # The loop that a cell has passed to set_event_loop.
        self._user_loop: Loop | None = None
        self._registered_loop: Loop | None = None
        self._runner: _StatementRunner | None = None

        base = asyncio.BaseEventLoop
        base.run_until_complete = _cancel_on_interrupt(base.run_until_complete)  # type: ignore[method-assign]
        entries: list[tuple[type, str]] = [(base, "run_until_complete"), (base, "run_forever")]
        if hasattr(asyncio, "Runner"):
            entries += [(asyncio.Runner, name) for name in ("_lazy_init", "run", "close")]
        for owner, name in entries:
            setattr(owner, name, self._unregister_during(getattr(owner, name)))
        replace(asyncio, "run", self._unregister_during(asyncio.run))
        self._set_event_loop = asyncio.set_event_loop
        replace(asyncio, "set_event_loop", self._track_user_loop(asyncio.set_event_loop))

    def _is_registered_but_idle(self) -> bool:
        """Returns whether the cells' loop is registered as running but is not really running."""
        loop = asyncio._get_running_loop()
        if loop is None or loop is not self._registered_loop:
            return False
        return getattr(loop, "_thread_id", None) != threading.get_ident()

    def _unregister_during(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a function that runs a loop, so that the cells' loop is unregistered during it."""

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not self._is_registered_but_idle():
                return function(*args, **kwargs)
            asyncio._set_running_loop(None)
            try:
                return function(*args, **kwargs)
            finally:
                asyncio._set_running_loop(self._registered_loop)

        return wrapper

    def _track_user_loop(
        self, set_event_loop: Callable[[Loop | None], None]
    ) -> Callable[..., None]:
        """Wraps set_event_loop, so that the loop that a cell passes becomes the cells' loop."""

        @functools.wraps(set_event_loop)
        def wrapper(loop: Loop | None) -> None:
            set_event_loop(loop)
            if self._is_registered_but_idle():
                self._user_loop = loop
                self._register()

        return wrapper

    def enter(self) -> None:
        """Registers the cells' loop as the running loop.

        Call this before each top-level statement, because the previous one may have closed the
        loop.
        """
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (asyncio._get_running_loop() is None or self._is_registered_but_idle()):
            self._register()

    def leave(self) -> None:
        """Unregisters the cells' loop. Call this when user code has finished."""
        asyncio._set_running_loop(None)

    def _register(self) -> None:
        loop = self._current_loop()
        # Register only asyncio's own loops. The methods of another implementation, such as uvloop,
        # are not patched to unregister the loop.
        self._registered_loop = loop if isinstance(loop, asyncio.BaseEventLoop) else None
        asyncio._set_running_loop(self._registered_loop)

    def _current_loop(self) -> Loop:
        """Returns the loop that a cell has set if it can run, or else the default loop.

        Creates a new default loop if there is none, or if the old one cannot run.
        """
        if self._user_loop is not None and _can_run(self._user_loop):
            return self._user_loop
        if self._default_loop is None or not _can_run(self._default_loop):
            self._default_loop = asyncio.SelectorEventLoop()
            self._set_event_loop(self._default_loop)
        return self._default_loop

    def run_statement(self, statement: Statement) -> None:
        """Runs a top-level statement that awaits until it ends, and raises whatever it raised."""
        loop = self._current_loop()
        if (
            self._runner is None
            or self._runner.task.done()
            or self._runner.task.get_loop() is not loop
        ):
            self._runner = _StatementRunner(loop)
        self._runner.run_statement(statement)

    def close(self) -> None:
        if self._default_loop is not None:
            self._default_loop.close()

    @contextlib.contextmanager
    def keeping_tasks(self) -> Iterator[None]:
        """Surrounds a fork, so that `asyncio.all_tasks` still finds the tasks in the child.

        From Python 3.14, a fork empties asyncio's list of tasks, yet each task still counts as
        being in that list. So the tasks leave the list before the fork, and both processes add them
        again.
        """
        loops = {self._default_loop, self._user_loop} - {None}
        tasks = [task for loop in loops for task in asyncio.all_tasks(loop)]
        try:
            for task in tasks:
                asyncio._unregister_task(task)
            yield
        finally:
            for task in tasks:
                asyncio._register_task(task)

    def after_fork(self) -> None:
        """Repairs the loops in a forked kernel.

        The loops keep their tasks and timers, but get new epoll sets and lose their worker threads.
        """
        loop: Any
        for loop in {self._default_loop, self._user_loop}:
            if isinstance(loop, asyncio.SelectorEventLoop) and not loop.is_closed():
                _recreate_descriptors(loop)

    def _background_loop(self) -> Any:
        """Returns the loop to run between cells, or None if no loop can run."""
        runner_loop = self._runner.task.get_loop() if self._runner is not None else None
        return next(
            (loop for loop in (runner_loop, self._default_loop) if loop and _can_run(loop)), None
        )

    def has_background_work(self) -> bool:
        """Returns whether there are tasks, timers or servers that should go on between cells."""
        loop = self._background_loop()
        if loop is None:
            return False
        # The selector always holds the loop's own wake-up socket.
        is_waiting = loop._ready or loop._scheduled or len(loop._selector.get_map()) > 1
        return bool(is_waiting or asyncio.all_tasks(loop))

    def run_until_readable(self, fd: int) -> None:
        """Runs the background work until `fd` is readable. Check `has_background_work` first."""
        loop = self._background_loop()
        loop.add_reader(fd, loop.stop)
        try:
            # A task that raises either exception ends with it, and whoever awaits that task gets
            # the exception there.
            with contextlib.suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()
        finally:
            loop.remove_reader(fd)


def _recreate_descriptors(loop: Any) -> None:
    """Gives a loop in a forked kernel a selector and a wake-up socket pair of its own."""
    for resource in (loop._selector, loop._ssock, loop._csock):
        # The fork has already detached these descriptors from the parent's, so closing them does
        # not affect the parent.
        resource.close()
    loop._selector = selectors.DefaultSelector()
    loop._make_self_pipe()
    loop._thread_id = loop._default_executor = None
    if loop._signal_handlers:
        signal.set_wakeup_fd(loop._csock.fileno())


def _can_run(loop: Loop) -> bool:
    """Returns whether the loop can be run. A cell may have closed it, or run it on a thread."""
    return not loop.is_closed() and not loop.is_running()


def _cancel_on_interrupt(run_until_complete: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps run_until_complete, so that a KeyboardInterrupt cancels the task that it was running.

    A script would exit at the interrupt. A kernel runs the loop again later, and the interrupted
    task would then resume.
    """

    @functools.wraps(run_until_complete)
    def wrapper(loop: Loop, future: Any) -> Any:
        if not _can_run(loop) or asyncio._get_running_loop() is not None:
            # The loop cannot run now. Let asyncio raise its usual error.
            return run_until_complete(loop, future)
        task = asyncio.ensure_future(future, loop=loop)
        try:
            return run_until_complete(loop, task)
        except KeyboardInterrupt:
            if task.cancel():
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    run_until_complete(loop, task)
            raise

    return wrapper


class _StatementRunner:
    """Runs every top-level statement that awaits, all in one long-lived task.

    One task is needed because a task group or a cancel scope must be exited in the task that
    entered it, which may have happened several cells ago.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue: asyncio.Queue[tuple[Statement, contextvars.Context]] = asyncio.Queue()
        self._outcome: tuple[BaseException | None, contextvars.Context] | None = None
        self.task = loop.create_task(self._serve(), name="cell")
        self.task._log_destroy_pending = False  # type: ignore[attr-defined]

    async def _serve(self) -> None:
        """Awaits each queued statement, stores its outcome and stops the loop."""
        while True:
            statement, context = await self._queue.get()
            _copy_context_variables(context)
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

    def run_statement(self, statement: Statement) -> None:
        self._outcome = None
        self._queue.put_nowait((statement, contextvars.copy_context()))
        try:
            error = self._run()
        except (KeyboardInterrupt, SystemExit) as interrupt:
            # The interrupt arrived while the statement was waiting. Cancel the statement, so that
            # its `finally` blocks run.
            self.task.cancel()
            cancelled = self._run()
            frames = cancelled.__traceback__ if cancelled is not None else None
            raise interrupt.with_traceback(frames) from None
        if error is not None:
            raise error

    def _run(self) -> BaseException | None:
        """Runs the loop until the current statement ends. Returns its exception, or None."""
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
        _copy_context_variables(context)
        return error

    def _stop(self, _: object) -> None:
        self._loop.stop()


def _copy_context_variables(context: contextvars.Context) -> None:
    """Sets each variable of `context` in the current context, so that all cells share them."""
    for variable, value in context.items():
        variable.set(value)
