"""Writes a context's state to a file, from a fork of its kernel."""

import contextlib
import gc
import json
import linecache
import os
import random
import re
import select
import signal
import sys
import uuid
import warnings
from types import ModuleType
from typing import Any, BinaryIO, NoReturn

from cellrun_kernel.saving import file_format, pickling

# The names that Python and IPython set, other than those in IPython's `user_ns_hidden`.
_SYSTEM_NAME = re.compile(r"_exit_code|__(builtins?|doc|loader|name|package|spec)__")


class SaveError(Exception):
    """Nothing was saved. The message is for the client."""


class _Output:
    """The pickler's file. It discards output once a value has failed, since a rewrite follows."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.is_discarding = False
        self.failure: OSError | None = None

    def write(self, data: Any) -> None:
        try:
            if not self.is_discarding:
                self._file.write(data)
        except OSError as error:
            self.failure = error
            raise


def _try_to_write(file: BinaryIO, header: bytes, values: dict[str, Any]) -> dict[str, str]:
    """Writes the file. Returns the reason for each value that fails; the file is then useless."""
    if file.tell() > 0:  # ext4 writes a file out when it is closed, if it was ever truncated
        file.seek(0)
        file.truncate()
    file.write(header)
    output = _Output(file)
    pickler = pickling.Pickler(output)
    failures = {}
    for name, value in values.items():
        try:
            pickler.dump(value)
        except BaseException as error:
            if output.failure is not None:
                raise output.failure from None
            failures[name] = file_format.describe(error)
            output.is_discarding = True
    file.write(file_format.TRAILER)
    return failures


def _variables(shell: Any) -> dict[str, Any]:
    hidden = shell.user_ns_hidden | (shell.tool_definitions or {})
    return {
        name: value
        for name, value in shell.user_ns.items()
        if type(name) is str
        and not (name in hidden and hidden[name] is value)
        and not _SYSTEM_NAME.fullmatch(name)
    }


def _kernel_state() -> dict[str, Any]:
    numpy_random = sys.modules.get("numpy.random")
    return {
        "random": random.getstate(),
        "numpy_random": numpy_random and numpy_random.get_state(legacy=False),
        "sources": {n: s for n, s in linecache.cache.items() if n.startswith("<ipython-input-")},
    }


def _submodules(variables: dict[str, Any]) -> list[str]:
    """Returns the imported submodules that cells can reach as attributes, such as `xml.dom`."""
    modules = [value for value in variables.values() if type(value) is ModuleType]
    packages = tuple(f"{vars(module).get('__name__')}." for module in modules)
    return [name for name in sys.modules if name.startswith(packages) and "._" not in name]


def _current_directory() -> str | None:
    with contextlib.suppress(OSError):
        return os.getcwd()
    return None


def _write(shell: Any, path: str, header_fields: dict[str, Any]) -> dict[str, Any]:
    """Writes the file, and returns the report for the client."""
    variables = _variables(shell)
    header_fields |= {"cwd": _current_directory(), "modules": _submodules(variables)}
    header_fields["warning"] = shell.pending_warning
    header_fields["path"] = [entry for entry in sys.path if type(entry) is str]
    skipped: dict[str, str] = {}
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        while True:
            values = {file_format.KERNEL_STATE: _kernel_state()} | variables
            header = file_format.encode_header(**header_fields, names=list(values), skipped=skipped)
            failures = _try_to_write(file, header, values)
            if not failures:
                break
            if file_format.KERNEL_STATE in failures:
                raise SaveError(failures[file_format.KERNEL_STATE])
            skipped |= failures
            variables = {name: value for name, value in variables.items() if name not in failures}
        size = file.tell()
    return {
        "size_bytes": size,
        "saved": list(variables),
        "skipped": [{"name": name, "reason": reason} for name, reason in skipped.items()],
    }


def _run_child(shell: Any, path: str, header_fields: dict[str, Any], report_fd: int) -> NoReturn:
    try:
        gc.disable()  # a finalizer could delete a file that the parent still uses
        for fd in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
        try:
            report = _write(shell, path, header_fields)
        except OSError as error:
            report = {"errno": error.errno, "error": error.strerror}
        except BaseException as error:
            report = {"error": file_format.describe(error)}
        with open(report_fd, "w") as pipe:
            json.dump(report, pipe)
    finally:
        os._exit(0)


def _write_in_fork(
    shell: Any, path: str, header_fields: dict[str, Any], deadline_s: float | None
) -> dict[str, Any]:
    reader_fd, writer_fd = os.pipe()
    random_state = random.getstate()  # Python reseeds it in a forked child
    with open(reader_fd) as reader:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python warns of a fork beside threads
                pid = os.fork()
            if pid == 0:
                random.setstate(random_state)
                _run_child(shell, path, header_fields, writer_fd)
        finally:
            os.close(writer_fd)
        try:
            waiting = select.poll()
            waiting.register(reader_fd, select.POLLIN)
            if not waiting.poll(deadline_s and deadline_s * 1000):
                raise SaveError(f"saving took over {deadline_s:g} s")
            report = reader.read()
        finally:
            # A cell's thread, or its handler of SIGCHLD, may have reaped the child.
            with contextlib.suppress(ChildProcessError, ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    if not report:
        raise SaveError("the process that was saving died, perhaps for lack of memory")
    return json.loads(report)


def save(shell: Any, path: str, header_fields: dict[str, Any], deadline_s: float | None) -> Any:
    """Replaces the file at `path` in one step, and returns a report."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = os.path.join(os.path.dirname(path), f".saving-{uuid.uuid4().hex}")
    try:
        with pickling.polars_reduced():
            report = _write_in_fork(shell, partial, header_fields, deadline_s)
        if "errno" in report:
            raise OSError(report["errno"], report["error"])
        if "error" in report:
            raise SaveError(report["error"])
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)
    return {"path": path, **report}
