"""Runs `cellrun gateway` or `cellrun serve` as a private process, which ends with this Python."""

import os
import signal
import socket
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TypeVar
from urllib.parse import urlsplit

from cellrun._errors import StartError
from cellrun._programs import command_line

T = TypeVar("T")

_POLL_S = 0.005
_STOP_TIMEOUT_S = 15

# Every local user can read a command line, so these options go in the environment instead.
_SECRET_OPTIONS = ("api_key", "token")

# Variables meant for a server that the user starts, which would expose or break a private process.
_IGNORED_VARIABLES = (
    "CELLRUN_CHECK",
    "CELLRUN_HOST",
    "CELLRUN_LISTEN_FD",
    "CELLRUN_NO_AUTH",
    "CELLRUN_TOKEN_FILE",
)


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Turns keyword arguments into flags, such as `memory_mb=512` into `--memory-mb=512`.

    None and an empty list give no flag.
    """
    return [
        f"--{name.replace('_', '-')}={_format_value(value)}"
        for name, value in options.items()
        if value not in (None, [], (), set())
    ]


def _format_value(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | frozenset):
        return ",".join(map(_format_value, value))
    return str(value)


class PrivateProcess:
    """A running `cellrun COMMAND` on a free port.

    The process stops when this object is stopped or collected, and when this Python ends. It has a
    session of its own, so a terminal's Ctrl-C does not reach it. Its output goes to files that have
    no name, which need no reader and leave nothing behind.
    """

    def __init__(
        self, command: str, options: Mapping[str, object], pass_fds: Sequence[int] = ()
    ) -> None:
        self._command = command
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _close_files, self._stdout, self._stderr)

        options = {"port": 0, **{name: v for name, v in options.items() if v is not None}}
        environment = {name: v for name, v in os.environ.items() if name not in _IGNORED_VARIABLES}
        for name in _SECRET_OPTIONS:
            if name in options:
                environment[f"CELLRUN_{name.upper()}"] = str(options.pop(name))
        arguments = command_line([command, *format_flags(options), f"--parent-pid={os.getpid()}"])
        try:
            self._process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=self._stderr,
                env=environment,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        except OSError as error:
            raise StartError(
                f"cannot run {arguments[0]}: {error.strerror}. Install cellrun from its wheel, or "
                "set CELLRUN_PROGRAM to the `cellrun` of a build"
            ) from error
        self.pid = self._process.pid
        self._parent_pid = os.getpid()
        self._finalizer = weakref.finalize(self, _stop, self._process, self._parent_pid)

    @property
    def log(self) -> str:
        return _read_all(self._stderr).decode(errors="replace")

    def is_running_child(self) -> bool:
        """Returns true if the process still runs, and we are its parent rather than a fork."""
        return os.getpid() == self._parent_pid and self._process.poll() is None

    def describe_exit(self) -> str | None:
        """Says how the process ended and what it last logged. Returns None if it still runs."""
        status = self._process.poll() if os.getpid() == self._parent_pid else None
        if status is None:
            return None
        how = f"exited with {status}" if status >= 0 else f"was killed by signal {-status}"
        return "\n".join([f"cellrun {self._command} {how}", *self.log.splitlines()[-20:]])

    def wait_for_banner(self) -> str:
        """Returns what the process prints, in one write, when it is ready."""
        return os.fsdecode(self._wait_until(self._read_banner))

    def wait_for_port(self, url: str) -> None:
        self._wait_until(lambda: _accepts_connections(numeric_url(url)))

    def stop(self) -> None:
        """Stops the process and waits for it. Does nothing in a forked child."""
        self._finalizer()

    def _read_banner(self) -> bytes:
        printed = _read_all(self._stdout)
        return printed if printed.endswith(b"\n") else b""

    def _wait_until(self, condition: Callable[[], T]) -> T:
        try:
            while not (value := condition()):
                if (ending := self.describe_exit()) is not None:
                    raise StartError(ending)
                time.sleep(_POLL_S)
        except BaseException:
            self.stop()
            raise
        return value


def numeric_url(url: str) -> str:
    """Replaces the host `localhost` with its address, which needs no /etc/hosts and no lookup."""
    return url.replace("://localhost:", "://127.0.0.1:", 1)


def _accepts_connections(url: str) -> bool:
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or 80)).close()
    except ConnectionError:
        return False
    return True


def _read_all(file: IO[bytes]) -> bytes:
    """Reads a file without moving its offset, which the writing process shares."""
    if file.closed:  # Python is exiting
        return b""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def _close_files(*files: IO[bytes]) -> None:
    for file in files:
        file.close()


def _stop(process: "subprocess.Popen[bytes]", parent_pid: int) -> None:
    if os.getpid() != parent_pid:
        return
    process.send_signal(signal.SIGTERM)
    try:
        process.wait(_STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
