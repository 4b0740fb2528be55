"""Runs the tools that a cell calls, and sends back their results.

All calls run on an event loop: an AsyncSession's own, or one background loop for all Sessions.
Plain functions go to threads from there, so many calls can be open at once.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from typing import Any

from cellrun import _values
from cellrun._errors import CellrunError, RequestError
from cellrun._http import AsyncTransport, Request, Transport
from cellrun._retries import with_retries
from cellrun._tools import Tool

_MAX_THREADS = 64
_MAX_ANSWERS_AT_ONCE = 8  # each takes a connection
_ANSWER_TIMEOUT_S = 60


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Takes the pid, because a forked child has lost its parent's thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="cellrun tools", daemon=True).start()
    return loop


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class ToolCalls:
    """The open calls of one cell."""

    def __init__(
        self, tools: dict[str, Tool], transport: Transport, path: str, retry_s: float
    ) -> None:
        self._tools = tools
        self._path = f"{path}/tool-results"
        self._retry_s = retry_s
        self._owns_transport = not isinstance(transport, AsyncTransport)
        if self._owns_transport:
            self._loop = _background_loop(os.getpid())
            transport = AsyncTransport(transport.endpoint)
        else:
            self._loop = asyncio.get_running_loop()
        self._transport = transport
        self._threads = concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, "cellrun tool")
        self._answering = asyncio.Semaphore(_MAX_ANSWERS_AT_ONCE)
        self._is_closed = False
        self._started_ids: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()  # only the loop's thread uses this

    def start(self, call: dict[str, Any]) -> None:
        """Starts serving a tool_call event, unless that call has been started already."""
        if call["call_id"] not in self._started_ids:
            self._started_ids.add(call["call_id"])
            self._loop.call_soon_threadsafe(self._start_task, call)

    def close(self) -> None:
        """Cancels the open calls. A plain function that has started still runs to its end."""
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._cancel_tasks)

    def _start_task(self, call: dict[str, Any]) -> None:
        task = self._loop.create_task(self._serve(call))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _cancel_tasks(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._owns_transport:
            asyncio.run_coroutine_threadsafe(self._transport.close(), self._loop)

    async def _run(self, call: dict[str, Any]) -> Any:
        tool = self._tools.get(call["name"])
        if tool is None:
            raise NameError(f"the application has no tool {call['name']!r}")
        args = _values.decode_bytes(call["args"])
        kwargs = {name: _values.decode_bytes(value) for name, value in call["kwargs"].items()}
        tool.check(args, kwargs)
        if inspect.iscoroutinefunction(tool.function):
            return await tool.function(*args, **kwargs)
        plain = functools.partial(
            contextvars.copy_context().run, _call_plain, tool.function, args, kwargs
        )
        value = await self._loop.run_in_executor(self._threads, plain)
        return await value if inspect.isawaitable(value) else value

    async def _serve(self, call: dict[str, Any]) -> None:
        try:
            await self._answer(call, value=await self._run(call))
        except BaseException as error:  # even KeyboardInterrupt must not stop the shared loop
            if self._is_closed or (isinstance(error, KeyboardInterrupt) and _is_main_thread()):
                raise
            failure = {"name": type(error).__name__, "message": str(error)[:100_000]}
            # If this fails too, the cell has ended or is out of reach, and its events say which.
            with contextlib.suppress(CellrunError):
                await self._answer(call, error=failure)

    async def _answer(self, call: dict[str, Any], **outcome: object) -> None:
        body = {"call_id": call["call_id"], **outcome}
        request = Request("POST", self._path, body, silence_s=_ANSWER_TIMEOUT_S)
        async with self._answering:
            try:
                await with_retries(
                    self._transport, lambda: self._transport.call(request), self._retry_s
                )
            except RequestError as error:
                if error.status not in (404, 409):  # the cell has stopped waiting
                    raise


def _call_plain(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except StopIteration as error:  # a future cannot hold it
        raise RuntimeError("the tool raised StopIteration") from error
