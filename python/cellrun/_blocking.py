"""Session and Files: the methods of AsyncSession and AsyncFiles, as calls that block."""

import functools
import os
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from cellrun._async_session import AsyncSession
from cellrun._files import AsyncFiles
from cellrun._gateway import Gateway
from cellrun._http import BlockingTransport, run_blocking
from cellrun._results import Event
from cellrun._tools import Tools

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """Returns a method with the same signature, which runs `method` on self._inner to its end."""

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self._inner, *args, **kwargs))

    wrapper.__qualname__ = method.__qualname__.removeprefix("Async")
    return wrapper


class _InnerSession(AsyncSession):
    _transport_type = BlockingTransport


class Files:
    """The files of a session's sandbox. Relative paths and `~` start from its home directory."""

    def __init__(self, inner: AsyncFiles) -> None:
        self._inner = inner

    read = _blocking(AsyncFiles.read)
    read_text = _blocking(AsyncFiles.read_text)
    write = _blocking(AsyncFiles.write)
    upload = _blocking(AsyncFiles.upload)
    download = _blocking(AsyncFiles.download)
    list = _blocking(AsyncFiles.list)
    exists = _blocking(AsyncFiles.exists)
    remove = _blocking(AsyncFiles.remove)


class Session:
    """One sandbox that runs cells and keeps their variables. Any thread may call its methods.

    Without a `url`, the sandbox is an isolated one on this machine, and further keyword arguments
    are flags of `cellrun gateway`. With `sandbox=False`, code runs unconfined, and they are flags
    of `cellrun serve`. A `url` names a server with its `token`, or a gateway with its `api_key`.

    `language`, `envs`, `timeout` (in seconds) and `tools` apply to every cell. `tools` are plain or
    async functions that cells can call, and that run in this process. A session at a URL
    reconnects for up to `lease` seconds, and its cells and its sandbox end at most that long after
    this process has died.
    """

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
        self._inner: AsyncSession = _InnerSession(
            url,
            sandbox=sandbox,
            api_key=api_key,
            token=token,
            template=template,
            internet=internet,
            allow_out=allow_out,
            language=language,
            envs=envs,
            timeout=timeout,
            tools=tools,
            lease=lease,
            **options,
        )
        run_blocking(self._inner.__aenter__())

    run = _blocking(AsyncSession.run)
    send_input = _blocking(AsyncSession.send_input)
    interrupt = _blocking(AsyncSession.interrupt)
    restart = _blocking(AsyncSession.restart)
    save = _blocking(AsyncSession.save)
    complete = _blocking(AsyncSession.complete)
    inspect = _blocking(AsyncSession.inspect)
    languages = _blocking(AsyncSession.languages)
    close = _blocking(AsyncSession.close)

    def stream(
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
    ) -> Generator[Event, None, None]:
        """Runs a cell, and yields its events as they come. Closing the generator interrupts it.

        With `allow_input`, a prompt yields an InputRequest, and the cell waits for `send_input`.
        """
        # AsyncSession.stream is not used, because a running event loop would adopt its generator.
        inner = self._inner
        cell = run_blocking(
            inner._start_cell(code, language, envs, timeout, stdin, variables, tools, allow_input)
        )
        try:
            while (event := run_blocking(inner._next_event(cell))) is not None:
                yield event
        finally:
            run_blocking(cell.close())

    def fork(self) -> "Session":
        """Returns a session with a copy of this one's Python state, in the same sandbox."""
        fork = object.__new__(type(self))
        fork._inner = run_blocking(self._inner.fork())
        return fork

    def restore(self, path: str | os.PathLike[str]) -> "Session":
        """Returns a session with the Python state in a file from `save`, in the same sandbox."""
        restored = object.__new__(type(self))
        restored._inner = run_blocking(self._inner.restore(path))
        return restored

    @property
    def files(self) -> Files:
        """The sandbox's files, which a session shares with its forks."""
        return Files(self._inner.files)

    @property
    def closed(self) -> bool:
        return self._inner.closed

    @property
    def sandbox_id(self) -> str | None:
        """The gateway's id for the sandbox, while the session is open and has one."""
        return self._inner.sandbox_id

    @property
    def log(self) -> str:
        """The log of the session's private gateway or server. It is empty for one at a URL."""
        return self._inner.log

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cellrun.Session {self._inner._describe()}>"
