"""AsyncSession, which also holds the logic of Session. See _http.py for how the two share it."""

import contextlib
import copy
import functools
import inspect
import math
import os
import re
import threading
import weakref
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from typing import Any

from cellrun._cell import LONGEST_TIMEOUT_MS, Cell
from cellrun._contexts import Contexts
from cellrun._errors import CellError, CellrunError, ClosedError, RequestError
from cellrun._files import AsyncFiles
from cellrun._gateway import Gateway
from cellrun._hosts import Host, HostSettings, clean_up, open_host
from cellrun._http import AsyncTransport, Reply, Request, Transport
from cellrun._results import Completion, Event, Execution, InputRequest, Result, Stderr, Stdout
from cellrun._tools import Tools, index_tools

_RESERVED_TOOL = re.compile(r'tools: the name "(\w+)" is reserved')
_LANGUAGES_WITH_TOOLS = ("python", "javascript", "typescript", "bash")
_LANGUAGE_ALIASES = {"js": "javascript", "ts": "typescript"}


class AsyncSession:
    """One sandbox that runs cells and keeps their variables, for asyncio.

    Without a `url`, the sandbox is an isolated one on this machine, and further keyword arguments
    are flags of `cellrun gateway`. With `sandbox=False`, code runs unconfined, and they are flags
    of `cellrun serve`. A `url` names a server with its `token`, or a gateway with its `api_key`.

    `language`, `envs`, `timeout` (in seconds) and `tools` apply to every cell. `tools` are plain or
    async functions that cells can call, and that run in this process. A session at a URL
    reconnects for up to `lease` seconds, and its cells and its sandbox end at most that long after
    this process has died.

    The session starts at `async with`, when it is awaited, or at its first call.
    """

    _transport_type: type[Transport] = AsyncTransport

    def __init__(
        self,
        url: str | Gateway | None = None,
        *,
        sandbox: bool | None = None,
        api_key: str | None = None,
        token: str | None = None,
        template: str | None = None,
        internet: bool = True,
        allow_out: Iterable[str] | None = None,
        language: str = "python",
        envs: Mapping[str, str] | None = None,
        timeout: float | None = None,
        tools: Tools | None = None,
        lease: float = 60,
        **options: object,
    ) -> None:
        self._settings = HostSettings(
            url=url,
            sandbox=sandbox,
            api_key=api_key,
            token=token,
            template=template,
            internet=internet and allow_out is None,
            allow_out=[allow_out] if isinstance(allow_out, str) else list(allow_out or ()),
            envs=dict(envs or {}),
            lease=lease,
            options=options,
        )
        self._language = _normalize(language)
        self._timeout_ms = _milliseconds(timeout)
        self._tools = index_tools(tools)
        self._start_lock = threading.Lock()  # held, in a thread, while the host is opened
        self._was_closed = False
        self._parent: AsyncSession | None = None  # a fork keeps its parent from being collected
        self._contexts: Contexts | None = None  # None until the session has started
        self._transport: Transport  # is set when the session starts

    @property
    def files(self) -> AsyncFiles:
        """The sandbox's files, which a session shares with its forks."""
        return AsyncFiles(self)

    @property
    def closed(self) -> bool:
        return self._was_closed or (self._contexts is not None and self._contexts.is_closed)

    @property
    def sandbox_id(self) -> str | None:
        """The gateway's id for the sandbox, while the session is open and has one."""
        return None if self._contexts is None or self.closed else self._contexts.host.sandbox_id

    @property
    def log(self) -> str:
        """The log of the session's private gateway or server. It is empty for one at a URL."""
        process = None if self._contexts is None else self._transport.endpoint.process
        return "" if process is None else process.log

    # Cells.

    async def run(
        self,
        code: str,
        *,
        language: str | None = None,
        envs: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: str | None = None,
        variables: Mapping[str, Any] | None = None,
        tools: Tools | None = None,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
        on_input: Callable[[InputRequest], str | Awaitable[str]] | None = None,
    ) -> Execution:
        """Runs a cell to its end. The cell's error, or its timeout, is in the result's `error`.

        `variables` become globals before the cell runs, and `tools` add to the session's.

        The callbacks get the output as it comes, and `on_input` answers the cell's prompts. An
        exception in this call, such as KeyboardInterrupt or a cancellation, interrupts the cell.
        """
        execution = Execution()
        cell = await self._start_cell(
            code, language, envs, timeout, stdin, variables, tools, on_input is not None
        )
        try:
            while (event := await self._next_event(cell)) is not None:
                if isinstance(event, CellError):
                    execution.error = event
                elif isinstance(event, InputRequest):
                    await self._answer(cell, await _notify(on_input, event))
                elif isinstance(event, Stdout | Stderr):
                    execution.outputs.append(event)
                    await _notify(on_stdout if isinstance(event, Stdout) else on_stderr, event.text)
                else:
                    execution.outputs.append(event)
                    await _notify(on_result, event)
        finally:
            await cell.close()
        execution.execution_count = cell.execution_count
        return execution

    async def stream(
        self,
        code: str,
        *,
        language: str | None = None,
        envs: Mapping[str, str] | None = None,
        timeout: float | None = None,
        stdin: str | None = None,
        variables: Mapping[str, Any] | None = None,
        tools: Tools | None = None,
        allow_input: bool = False,
    ) -> AsyncGenerator[Event, None]:
        """Runs a cell, and yields its events as they come. Closing the generator interrupts it.

        With `allow_input`, a prompt yields an InputRequest, and the cell waits for `send_input`.
        """
        cell = await self._start_cell(
            code, language, envs, timeout, stdin, variables, tools, allow_input
        )
        try:
            while (event := await self._next_event(cell)) is not None:
                yield event
        finally:
            await cell.close()

    async def send_input(self, text: str, *, language: str | None = None) -> None:
        """Answers the InputRequest of a streamed cell."""
        await self._call_context(language, "input", {"value": text})

    async def interrupt(self) -> None:
        """Interrupts the session's running cells, as Ctrl-C would. Its variables are kept."""
        for context_id in list((await self._started()).ids.values()):
            await self._call(Request("POST", f"/contexts/{context_id}/interrupt"))

    async def restart(self) -> None:
        """Discards the variables and processes of all the session's languages. Files are kept."""
        for context_id in list((await self._started()).ids.values()):
            await self._call(Request("POST", f"/contexts/{context_id}/restart"))

    async def fork(self) -> "AsyncSession":
        """Returns a session with a copy of this one's Python state, in the same sandbox."""
        contexts = await self._started()
        return await self._adopt(contexts.host, contexts, await self._call_context(None, "fork"))

    async def save(self, path: str | os.PathLike[str]) -> dict[str, str]:
        """Writes the Python state to a file in the sandbox, for `restore`.

        Returns the names that could not be saved, each with its reason.
        """
        report = await self._call_context("python", "save", {"path": os.fspath(path)})
        return {item["name"]: item["reason"] for item in report["skipped"]}

    async def restore(self, path: str | os.PathLike[str]) -> "AsyncSession":
        """Returns a session with the Python state in a file from `save`, in the same sandbox."""
        if not os.fspath(path):
            raise ValueError("the path is empty")
        contexts = await self._started()
        request = Request("POST", "/contexts", {"restore": os.fspath(path)})
        return await self._adopt(contexts.host, contexts, await self._call(request))

    async def _adopt(self, host: Host, parent: Contexts, created: dict[str, str]) -> "AsyncSession":
        """Returns a fork of this session that owns a context which has just been created."""
        fork = copy.copy(self)
        fork._parent = self
        fork._own(Contexts(host, parent)).ids[created["language"]] = created["id"]
        if fork.closed:
            await self._discard(created["id"])
            raise ClosedError("the session is closed")
        return fork

    async def complete(
        self, code: str, cursor: int | None = None, *, language: str | None = None
    ) -> Completion:
        """Returns the completions at the index `cursor` of `code`, by default at its end."""
        reply = await self._call_context(language, "complete", {"code": code, "cursor_pos": cursor})
        return Completion(reply["matches"], reply["cursor_start"], reply["cursor_end"])

    async def inspect(
        self,
        code: str,
        cursor: int | None = None,
        *,
        source: bool = False,
        language: str | None = None,
    ) -> str | None:
        """Returns the help for the name at `cursor`, or None. `source` adds its source code."""
        body = {"code": code, "cursor_pos": cursor, "detail_level": int(source)}
        reply = await self._call_context(language, "inspect", body)
        return reply["text"] if reply["found"] else None

    async def languages(self) -> list[str]:
        """Returns the names of the languages that are installed."""
        listed = await self._call(Request("GET", "/languages"))
        return [language["name"] for language in listed if language["available"]]

    # Starting and closing.

    async def close(self) -> None:
        """Ends the session and its forks, with their sandbox unless this session is a fork."""
        self._was_closed = True
        await self._transport_type.offload(self._release)
        if self._parent is None and self._contexts is not None:
            await self._transport.close()

    async def __aenter__(self) -> "AsyncSession":
        try:
            await self._context_id(None)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, "AsyncSession"]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"<cellrun.AsyncSession {self._describe()}>"

    def _describe(self) -> str:
        if self.closed:
            return "closed"
        if self._contexts is None:
            return "not started"
        host = self._contexts.host
        place = "unconfined" if host.sandbox_id is None else f"in sandbox {host.sandbox_id}"
        kind = self._language if self._parent is None else f"{self._language} fork"
        return f"{kind}, {place} at {host.endpoint.origin}"

    async def _started(self) -> Contexts:
        if self._contexts is None:
            await self._transport_type.offload(self._start)
        if self._contexts is None or self.closed:
            raise ClosedError("the session is closed")
        return self._contexts

    def _start(self) -> None:
        with self._start_lock:
            if self._contexts is not None or self._was_closed:
                return
            host = open_host(self._settings)
            self._transport = self._transport_type(host.endpoint)
            contexts = Contexts(host)
            if host.release is not None:  # the host is ours alone, and so is its warm context
                contexts.ids["python"] = "default"
            self._own(contexts)

    def _own(self, contexts: Contexts) -> Contexts:
        """Closes `contexts` when this session is collected, or at the latest when Python exits."""
        self._contexts = contexts
        weakref.finalize(self, contexts.close)
        return contexts

    def _release(self) -> None:
        if self._contexts is None:
            with self._start_lock:
                pass  # a start that is under way has now ended
        if self._contexts is not None:
            self._contexts.close()

    # Requests.

    async def _open(self, request: Request) -> Reply:
        await self._started()
        with self._explaining_failures():
            return await self._transport.open(request)

    async def _call(self, request: Request) -> Any:
        await self._started()
        with self._explaining_failures():
            return await self._transport.call(request)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Turns the failure of a request that `close` has cut off into a ClosedError."""
        try:
            yield
        except CellrunError as error:
            if self.closed:
                raise ClosedError("the session is closed") from error
            raise

    async def _discard(self, context_id: str) -> None:
        """Deletes a context that was created, but is not wanted after all."""
        delete = functools.partial(clean_up, self._transport.endpoint, f"/contexts/{context_id}")
        await self._transport.offload(delete)

    async def _call_context(self, language: str | None, action: str, body: object = None) -> Any:
        context_id = await self._context_id(language)
        return await self._call(Request("POST", f"/contexts/{context_id}/{action}", body))

    async def _context_id(self, language: str | None) -> str:
        """Returns the id of the session's context for a language, which it creates at first use."""
        contexts = await self._started()
        language = _normalize(language or self._language)
        if language not in contexts.ids:
            created = await self._call(Request("POST", "/contexts", {"language": language}))
            # Another thread or task may have created one too, or closed the session.
            if contexts.ids.setdefault(language, created["id"]) != created["id"] or self.closed:
                await self._discard(created["id"])
        return contexts.ids[language]

    async def _start_cell(
        self,
        code: str,
        language: str | None,
        envs: Mapping[str, str] | None,
        timeout: float | None,
        stdin: str | None,
        variables: Mapping[str, Any] | None,
        tools: Tools | None,
        allow_input: bool,
    ) -> Cell:
        timeout_ms = self._timeout_ms if timeout is None else _milliseconds(timeout)
        context_id = await self._context_id(language)
        host = (await self._started()).host
        body = {
            "code": code,
            "context_id": context_id,
            "env_vars": {**host.cell_envs, **(envs or {})} or None,
            "timeout_ms": timeout_ms,
            "stdin": stdin,
            "allow_stdin": allow_input,
            "variables": variables and dict(variables),
        }
        takes_tools = _normalize(language or self._language) in _LANGUAGES_WITH_TOOLS
        is_own_language = _normalize(language or self._language) == _normalize(self._language)
        own_tools = index_tools(tools)
        cell_tools = (self._tools if takes_tools else {}) | own_tools
        # A connection to our own private process breaks only when that process ends.
        reconnect_s = (
            self._settings.lease
            if self._settings.url is not None and host.endpoint.process is None
            else 0
        )
        while True:
            cell = Cell(self._transport, body, cell_tools, reconnect_s)
            try:
                with self._explaining_failures():
                    await cell.start()
                return cell
            except RequestError as error:
                # A session's tool may have a name that another language reserves, such as `read`.
                reserved = _RESERVED_TOOL.match(str(error))
                if not reserved or is_own_language or reserved[1] in own_tools:
                    raise
                del cell_tools[reserved[1]]

    async def _next_event(self, cell: Cell) -> Event | None:
        await self._started()
        with self._explaining_failures():
            return await cell.next_event()

    async def _answer(self, cell: Cell, text: object) -> None:
        if inspect.isawaitable(text):
            text = await text
        if not isinstance(text, str):
            raise TypeError(f"on_input must return a string, not {type(text).__name__}")
        try:
            await self._call(Request("POST", f"/contexts/{cell.context_id}/input", {"value": text}))
        except RequestError as error:
            if error.status != 409:  # the cell has stopped waiting, and its events will say why
                raise


async def _notify(callback: Callable[[Any], object] | None, argument: object) -> object:
    """Calls a plain or an async callback, if there is one, and returns its value."""
    value = None if callback is None else callback(argument)
    return await value if inspect.iscoroutine(value) else value


def _normalize(language: str) -> str:
    name = language.strip().lower() or "python"
    return _LANGUAGE_ALIASES.get(name, name)


def _milliseconds(timeout_s: float | None) -> int | None:
    """Returns a timeout as the server takes it: None for its default, and 0 for no timeout."""
    if timeout_s is None:
        return None
    if not timeout_s > 0:
        raise ValueError("timeout must be a positive number of seconds, or math.inf for none")
    return 0 if timeout_s * 1000 > LONGEST_TIMEOUT_MS else math.ceil(timeout_s * 1000)
