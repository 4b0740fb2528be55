"""Reads the events of one cell from the reply to /execute."""

import collections
from typing import Any

from cellrun._errors import UnreachableError
from cellrun._http import Reply, Transport
from cellrun._results import Event, parse_event


class Cell:
    """A cell that the server has accepted. Closing it before its end interrupts it."""

    def __init__(self, transport: Transport, reply: Reply, context_id: str) -> None:
        self.context_id = context_id
        self.execution_count: int | None = None
        self._transport = transport
        self._reply = reply
        self._lines: collections.deque[bytes] = collections.deque()

    async def next_event(self) -> Event | None:
        """Returns the next event, or None when the cell has ended."""
        while True:
            message = await self._next_message()
            if message["type"] == "end_of_execution":
                await self._reply.read_all()  # so that the connection can be used again
                return None
            if message["type"] == "number_of_executions":
                self.execution_count = message["execution_count"]
            elif (event := parse_event(message)) is not None:
                return event

    async def close(self) -> None:
        await self._reply.close()

    async def _next_message(self) -> Any:
        # The last of self._lines is always the start of a line that has not ended yet.
        if len(self._lines) < 2:
            chunks = list(self._lines)
            while not chunks or b"\n" not in chunks[-1]:
                chunks.append(await self._reply.read())
                if not chunks[-1]:
                    raise UnreachableError("the server's reply ended before the cell did")
            self._lines = collections.deque(b"".join(chunks).split(b"\n"))
        return self._transport.parse(self._lines.popleft())
