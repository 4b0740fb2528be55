"""Sends tool calls to the server, and gets their answers. See protocol/tool_protocol.h.

The socket's path is in an environment variable, so that child processes can call tools too.
"""

import base64
import contextlib
import itertools
import json
import os
import socket
import threading
from concurrent.futures import Future
from typing import Any

from cellrun_kernel import json_values

SOCKET_VARIABLE = "CELLRUN_TOOL_SOCKET"
_BYTES_KEY = "$bytes"


class ToolError(Exception):
    """A tool has failed. `name` is the application's or the server's word for why, or None."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message, name)
        self.message = message
        self.name = name

    def __str__(self) -> str:
        return self.message if self.name is None else f"{self.name}: {self.message}"


def _cell_has_ended() -> ToolError:
    return ToolError("A tool can be called only while its cell is running", "ToolUnavailable")


def _encode_other(value: Any) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return {_BYTES_KEY: base64.b64encode(value).decode()}
    try:
        return json_values.convert_strict(value)
    except json_values.NotJson:
        raise TypeError(f"a tool takes JSON values and bytes, not {type(value).__name__}") from None


def _decode_object(members: dict[str, Any]) -> object:
    if len(members) == 1 and isinstance(members.get(_BYTES_KEY), str):
        with contextlib.suppress(ValueError):
            return base64.b64decode(members[_BYTES_KEY], validate=True)
    return members


def decode(text: bytes) -> Any:
    return json.loads(text, object_hook=_decode_object)


class _Connection:
    """One process's connection. A thread of its own reads the answers."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)  # a cell may have set a default
        try:
            self._socket.connect(path)
        except OSError:
            self._socket.close()
            raise
        self.is_open = True
        self._numbers = itertools.count()
        self._calls: dict[int, Future[Any]] = {}
        self._send_lock = threading.Lock()
        self._reader = threading.Thread(target=self._read_answers, name="tools", daemon=True)
        self._reader.start()

    def start_call(self, request: bytes) -> Future[Any]:
        number = next(self._numbers)
        call = self._calls[number] = Future()
        call.add_done_callback(lambda _: self._send(number, b"null") if call.cancelled() else None)
        self._send(number, request)
        if not self.is_open:
            self._finish(number, None, _cell_has_ended())
        return call

    def hang_up(self) -> None:
        """Makes the reader fail the open calls, and end."""
        self.is_open = False
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        self._reader.join()

    def _send(self, number: int, text: bytes) -> None:
        with self._send_lock:
            try:
                self._socket.sendall(b"%d %b\n" % (number, text))
            except BaseException as error:
                self.hang_up()  # the server may have got only a part of the line
                if not isinstance(error, OSError):
                    raise

    def _finish(self, number: int, value: Any, error: Exception | None) -> None:
        call = self._calls.pop(number, None)
        if call is None or not call.set_running_or_notify_cancel():
            return
        if error is None:
            call.set_result(value)
        else:
            call.set_exception(error)

    def _read_answers(self) -> None:
        with self._socket, self._socket.makefile("rb") as lines, contextlib.suppress(OSError):
            while (line := lines.readline()).endswith(b"\n"):
                number, _, text = line.partition(b" ")
                try:
                    answer = decode(text)
                except (ValueError, RecursionError) as error:  # too many digits, or too deep
                    self._finish(int(number), None, error)
                    continue
                failure = ToolError(**answer["error"]) if "error" in answer else None
                self._finish(int(number), answer.get("value"), failure)
        self.is_open = False
        for waiting in list(self._calls):
            self._finish(waiting, None, _cell_has_ended())


_connection: _Connection | None = None
_connection_lock = threading.Lock()


def _forget_parents_connection() -> None:
    global _connection, _connection_lock
    _connection, _connection_lock = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parents_connection)


def _connect() -> _Connection:
    global _connection
    with _connection_lock:
        if _connection is None or not _connection.is_open:
            try:
                _connection = _Connection(os.environ[SOCKET_VARIABLE])
            except (KeyError, FileNotFoundError, ConnectionError):
                raise _cell_has_ended() from None
        return _connection


def disconnect() -> None:
    """Fails this process's open calls, and waits for its reader to end."""
    global _connection
    with _connection_lock:
        connection, _connection = _connection, None
    if connection is not None:
        connection.close()


def start_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Future[Any]:
    """Makes a call. Cancelling the future cancels it."""
    request = json.dumps({"name": name, "args": args, "kwargs": kwargs}, default=_encode_other)
    return _connect().start_call(request.encode())
