"""HTTP requests as coroutines, over either of httpx's clients.

A session's logic is written once, as coroutines that await only a Transport. AsyncTransport waits
in the event loop. BlockingTransport waits in the calling thread and never suspends, so
`run_blocking` can run the same coroutines without any event loop.
"""

import abc
import asyncio
import contextlib
import decimal
import ipaddress
import json
import os
import socket
import ssl
import time
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from cellrun import _values
from cellrun._errors import ClosedError, MissingFileError, RequestError, UnreachableError
from cellrun._process import PrivateProcess

T = TypeVar("T")
Client = httpx.Client | httpx.AsyncClient

_CONNECT_TIMEOUT_S = 10
_MAX_IDLE_CLIENTS = 16


@dataclass(frozen=True)
class Endpoint:
    """Where requests go, and the credentials that they carry."""

    url: httpx.URL = field(repr=False)  # its path may hold a token
    headers: dict[str, str] = field(repr=False)
    process: PrivateProcess | None = None  # what listens there, if this Python started it

    @property
    def origin(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    @property
    def is_loopback(self) -> bool:
        host = self.url.host.rstrip(".")
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    def client_options(self) -> dict[str, Any]:
        """Returns the arguments for an httpx client. Proxies apply only to other machines."""
        # Loading the trusted roots takes tens of milliseconds, and plain HTTP needs none.
        is_tls = self.url.scheme == "https"
        tls = httpx.create_ssl_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return {
            "base_url": self.url,
            "headers": self.headers,
            "verify": tls,
            "trust_env": not self.is_loopback,
        }

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            message = f"the connection to {self.origin} failed: {error or type(error).__name__}"
            if self.process is not None and (ending := self.process.describe_exit()) is not None:
                message += f"; {ending}"
            raise UnreachableError(message) from error


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    body: object = None  # is sent as JSON
    upload: Iterator[bytes] | None = None  # is sent as it is, in place of `body`
    upload_size: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    silence_s: float | None = None  # how long the server may send nothing; None is for ever

    def build(self, client: Client, upload: Any) -> httpx.Request:
        """Returns httpx's form of the request. `upload` is self.upload as `client` needs it."""
        headers = dict(self.headers)
        content = upload
        if upload is not None:
            headers["Content-Type"] = "application/octet-stream"
            if self.upload_size is not None:
                headers["Content-Length"] = str(self.upload_size)
        elif self.body is not None:
            headers["Content-Type"] = "application/json"
            content = _values.encode(self.body)
        timeout = httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S, read=self.silence_s)
        return client.build_request(
            self.method, self.target, content=content, headers=headers, timeout=timeout
        )


class Reply:
    """A response whose body has not been read yet. Whoever gets one must close it."""

    def __init__(self, transport: "Transport", client: Client, response: httpx.Response) -> None:
        self.headers = response.headers
        self._transport = transport
        self._client: Client | None = client  # None once the body has ended or been abandoned
        is_blocking = isinstance(client, httpx.Client)
        self._chunks = response.iter_bytes() if is_blocking else response.aiter_bytes()
        self._pid = os.getpid()

        # The server interrupts a cell when it sees a disconnect. Closing the socket is not enough
        # for that, since a forked child may hold a copy, so `close` shuts it down. That takes a
        # duplicate, because httpx closes its own descriptor as soon as an exception passes.
        self._socket: socket.socket | None = None
        connection = response.extensions["network_stream"].get_extra_info("socket")
        if connection is not None:
            with contextlib.suppress(OSError):  # the server has closed the connection already
                self._socket = _duplicate(connection)

    async def read(self) -> bytes:
        """Returns the next part of the body, or b"" at its end."""
        with self._transport.endpoint.translating_errors():
            if isinstance(self._chunks, Iterator):
                chunk = next(self._chunks, b"")
            else:
                chunk = await anext(self._chunks, b"")
        if not chunk and (client := self._client) is not None:
            self._client = None
            await self._transport.reuse(client)
        return chunk

    async def read_all(self) -> bytes:
        """Returns the whole body, and closes the reply."""
        try:
            chunks = []
            while chunk := await self.read():
                chunks.append(chunk)
            return b"".join(chunks)
        finally:
            await self.close()

    async def close(self) -> None:
        """Hangs up, unless the body has been read to its end."""
        client, self._client = self._client, None
        if self._socket is not None:
            with self._socket, contextlib.suppress(OSError):
                if client is not None and os.getpid() == self._pid:
                    self._socket.shutdown(socket.SHUT_RDWR)
        if client is not None:
            await _close_client(client)


class Transport(abc.ABC):
    """Sends requests to one endpoint.

    Each request has an httpx client, and so a connection, to itself. Wherever KeyboardInterrupt or
    a cancellation strikes inside httpx, closing that client ends the request and disturbs no other.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._client_options = endpoint.client_options()
        self._is_closed = False

    @abc.abstractmethod
    def _idle_clients(self) -> list[Any]:
        """Returns the list of unused clients whose connections the caller can use."""

    @abc.abstractmethod
    def _new_client(self) -> Client: ...

    @abc.abstractmethod
    async def _send(self, client: Any, request: Request) -> httpx.Response:
        """Returns the response as soon as its headers have arrived."""

    @staticmethod
    @abc.abstractmethod
    async def offload(function: Callable[[], T]) -> T:
        """Calls a function that blocks, without holding up an event loop that awaits it."""

    @staticmethod
    @abc.abstractmethod
    async def sleep(seconds: float) -> None: ...

    async def open(self, request: Request) -> Reply:
        """Sends a request, and returns its reply unless that is a refusal."""
        client = self._take_idle_client() or self._new_client()
        try:
            with self.endpoint.translating_errors():
                response = await self._send(client, request)
            is_success = response.is_success
            reply = Reply(self, client, response)
        except BaseException:
            await _close_client(client)
            raise
        if not is_success:
            raise _refusal(request, response.status_code, response.headers, await reply.read_all())
        return reply

    async def reuse(self, client: Client) -> None:
        """Keeps a client whose request has ended for another request."""
        idle = self._idle_clients()
        if self._is_closed or len(idle) >= _MAX_IDLE_CLIENTS:
            await _close_client(client)
        else:
            idle.append(client)

    async def close(self) -> None:
        """Closes the connections that were kept for further requests."""
        self._is_closed = True
        while (client := self._take_idle_client()) is not None:
            await _close_client(client)

    def _take_idle_client(self) -> Client | None:
        try:
            return self._idle_clients().pop()
        except IndexError:
            return None

    async def call(self, request: Request) -> Any:
        """Sends a request, and returns the JSON of its reply."""
        body = await (await self.open(request)).read_all()
        return self.parse(body) if body else None

    def parse(self, text: bytes) -> Any:
        with contextlib.suppress(ValueError):
            return json.loads(text)
        try:
            # int() refuses a text of more than 4300 digits, which a result may have.
            return json.loads(text, parse_int=lambda digits: int(decimal.Decimal(digits)))
        except ValueError:
            message = f"{self.endpoint.origin} does not answer as cellrun does: {text[:200]!r}"
            raise UnreachableError(message) from None


def _duplicate(connection: socket.socket) -> socket.socket:
    """Duplicates a plain, TLS or asyncio socket.

    A new socket object may set O_NONBLOCK, which duplicates share, so the flag is put back.
    """
    is_blocking = os.get_blocking(connection.fileno())
    duplicate = socket.fromfd(connection.fileno(), connection.family, connection.type)
    os.set_blocking(duplicate.fileno(), is_blocking)
    return duplicate


def _refusal(request: Request, status: int, headers: httpx.Headers, body: bytes) -> Exception:
    """Returns the exception for a refusal, whose body is plain text or JSON with a message."""
    message = body.decode(errors="replace").strip()
    with contextlib.suppress(ValueError, TypeError, KeyError):
        message = str(json.loads(message)["message"])
    if headers.get("X-Sandbox-State") == "paused":
        return RequestError("the session's sandbox is paused", status)
    if status == 502 and message == "The sandbox was not found":
        return ClosedError("the session's sandbox has ended")
    if status == 404 and request.target.startswith(("/files?", "/filesystem.")):
        if message.startswith("No route for "):
            return RequestError("this server serves no files; start it with --workspace", status)
        return MissingFileError(message, status)
    return RequestError(message or f"HTTP status {status}", status)


async def _close_client(client: Client) -> None:
    if isinstance(client, httpx.Client):
        client.close()
    else:
        await client.aclose()


class BlockingTransport(Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._idle: dict[int, list[httpx.Client]] = {}  # by pid: forks must not share connections
        weakref.finalize(self, _close_idle_clients, self._idle)

    def _idle_clients(self) -> list[httpx.Client]:
        return self._idle.setdefault(os.getpid(), [])

    def _new_client(self) -> Client:
        return httpx.Client(**self._client_options)

    async def _send(self, client: httpx.Client, request: Request) -> httpx.Response:
        return client.send(request.build(client, request.upload), stream=True)

    @staticmethod
    async def offload(function: Callable[[], T]) -> T:
        return function()

    @staticmethod
    async def sleep(seconds: float) -> None:
        time.sleep(seconds)


def _close_idle_clients(idle: dict[int, list[httpx.Client]]) -> None:
    for clients in idle.values():
        while clients:
            clients.pop().close()


class AsyncTransport(Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        # A connection works only in the event loop that made it.
        self._idle: dict[asyncio.AbstractEventLoop, list[httpx.AsyncClient]] = {}

    def _idle_clients(self) -> list[httpx.AsyncClient]:
        for loop in list(self._idle):
            if loop.is_closed():
                self._idle.pop(loop, None)
        return self._idle.setdefault(asyncio.get_running_loop(), [])

    def _new_client(self) -> Client:
        return httpx.AsyncClient(**self._client_options)

    async def _send(self, client: httpx.AsyncClient, request: Request) -> httpx.Response:
        upload = None if request.upload is None else _iterate_in_thread(request.upload)
        return await client.send(request.build(client, upload), stream=True)

    @staticmethod
    async def offload(function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds)


async def _iterate_in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits only a BlockingTransport, and returns its value."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    coroutine.close()
    raise TypeError("a callback of a Session cannot await; use an AsyncSession")


def call_once(endpoint: Endpoint, request: Request) -> Any:
    """Makes one blocking call on a new connection. It shares no lock, so a finalizer may use it."""
    transport = BlockingTransport(endpoint)
    try:
        return run_blocking(transport.call(request))
    finally:
        run_blocking(transport.close())
