"""Runs one cell over /execute: reads its events, serves its tool calls, and reconnects to it."""

import collections
import contextlib
import functools
import math
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from cellrun._errors import UnreachableError
from cellrun._hosts import clean_up
from cellrun._http import Reply, Request, Transport
from cellrun._results import Event, Stderr, parse_event
from cellrun._retries import with_retries

if TYPE_CHECKING:
    from cellrun._tool_calls import ToolCalls
    from cellrun._tools import Tool

_SILENCE_S = 30  # a server that lives sends an event every 5 s
_RECONNECT_DELAY_S = 0.02
LONGEST_TIMEOUT_MS = 2**31 - 1
_LARGE_OUTPUT_BYTES = 64 * 1024  # the server is told to forget output past this size
_LOSS_NOTICE = (
    "cellrun: some output is missing here, because the connection was down for too long\n"
)


class Cell:
    """A cell for `start` to submit. Closing it before its end interrupts it.

    With `reconnect_s`, the cell is detached, and a broken connection is made again for that long.
    """

    def __init__(
        self,
        transport: Transport,
        body: dict[str, Any],
        tools: "dict[str, Tool]",
        reconnect_s: float,
    ) -> None:
        self.context_id: str = body["context_id"]
        self.execution_count: int | None = None
        self._transport = transport
        self._body = body
        self._tools = tools
        self._reconnect_s = reconnect_s
        self._silence_s = None if transport.endpoint.is_loopback else _SILENCE_S
        self._pid = os.getpid()
        self._path = ""  # of the execution
        self._reply: Reply
        self._calls: ToolCalls | None = None
        self._lines: collections.deque[bytes] = collections.deque()
        self._seq = 0
        self._size_bytes = 0
        self._has_ended = False

    async def start(self) -> None:
        body, headers = self._body, {}
        if self._tools:
            body |= {"tools": [tool.describe() for tool in self._tools.values()]}
        if self._reconnect_s:
            limit_ms = min(math.ceil(self._reconnect_s * 1000), LONGEST_TIMEOUT_MS)
            body |= {"detach": True, "detach_timeout_ms": limit_ms}
            headers["Idempotency-Key"] = os.urandom(16).hex()
        await self._open(
            Request("POST", "/execute", body, headers=headers, silence_s=self._silence_s)
        )
        if "X-Execution-Id" in self._reply.headers:
            self._path = f"/executions/{self._reply.headers['X-Execution-Id']}"
        else:
            self._reconnect_s = 0  # an older server, which has ignored `detach`

    async def next_event(self) -> Event | None:
        """Returns the next event, or None when the cell has ended."""
        while True:
            message = await self._next_message()
            self._seq = message.get("seq", self._seq)
            match message["type"]:
                case "end_of_execution":
                    self._has_ended = True
                    with contextlib.suppress(UnreachableError):
                        await self._reply.read_all()  # so that the connection can be used again
                    return None
                case "number_of_executions":
                    self.execution_count = message["execution_count"]
                case "tool_call":
                    self._serve(message)
                case "events_lost":
                    for call in (await self._retry(self._get_record))["open_calls"]:
                        self._serve(call)
                    return Stderr(_LOSS_NOTICE)
                case _ if (event := parse_event(message)) is not None:
                    return event

    async def close(self) -> None:
        if self._calls is not None:
            self._calls.close()
        await self._reply.close()
        must_delete = not self._has_ended or self._size_bytes > _LARGE_OUTPUT_BYTES
        if self._reconnect_s and must_delete and os.getpid() == self._pid:
            await self._transport.offload(
                functools.partial(clean_up, self._transport.endpoint, self._path)
            )

    def _serve(self, call: dict[str, Any]) -> None:
        if self._calls is None:
            from cellrun._tool_calls import ToolCalls

            self._calls = ToolCalls(self._tools, self._transport, self._path, self._reconnect_s)
        self._calls.start(call)

    async def _retry(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        return await with_retries(self._transport, attempt, self._reconnect_s)

    async def _get_record(self) -> Any:
        return await self._transport.call(Request("GET", self._path, silence_s=self._silence_s))

    async def _open(self, request: Request) -> None:
        self._reply = await self._retry(lambda: self._transport.open(request))
        self._lines.clear()

    async def _next_message(self) -> Any:
        while len(self._lines) < 2:  # the last is always the start of a line that has not ended
            try:
                await self._read_lines()
            except UnreachableError:
                if not self._reconnect_s:
                    raise
                await self._reconnect()
        return self._transport.parse(self._lines.popleft())

    async def _read_lines(self) -> None:
        chunks = list(self._lines)
        while not chunks or b"\n" not in chunks[-1]:
            chunks.append(await self._reply.read())
            if not chunks[-1]:
                raise UnreachableError("the server's reply ended before the cell did")
            self._size_bytes += len(chunks[-1])
        self._lines = collections.deque(b"".join(chunks).split(b"\n"))

    async def _reconnect(self) -> None:
        await self._reply.close()
        await self._transport.sleep(_RECONNECT_DELAY_S)
        headers = {"Last-Event-ID": str(self._seq)}
        await self._open(
            Request("GET", f"{self._path}/events", headers=headers, silence_s=self._silence_s)
        )
