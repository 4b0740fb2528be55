"""Loads a saved context into a kernel that has run no cell."""

import contextlib
import importlib
import linecache
import os
import pickle
import random
import sys
from typing import Any, BinaryIO

from cellrun_kernel import cell_definitions
from cellrun_kernel.saving import file_format, salvage


def _load_values(file: BinaryIO, names: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    start = file.tell()
    with contextlib.suppress(Exception, SystemExit):
        unpickler = pickle.Unpickler(file)
        return {name: unpickler.load() for name in names}, {}
    unpickler.memo.clear()
    file.seek(start)
    try:
        return salvage.load(file, names)
    except Exception as error:
        raise file_format.UnusableFileError(
            f"it is damaged ({file_format.describe(error)})"
        ) from None


def _enter_directory(shell: Any, directory: str | None, skipped: dict[str, str]) -> None:
    try:
        if directory is not None:
            os.chdir(directory)
            shell.record_directory()
    except OSError as error:
        skipped["the working directory"] = file_format.describe(error)


def _restore_kernel_state(state: dict[str, Any], keeps_random_state: bool) -> None:
    linecache.cache.update(state["sources"])
    if not keeps_random_state:
        return
    random.setstate(state["random"])
    if state["numpy_random"] is not None:
        importlib.import_module("numpy.random").set_state(state["numpy_random"])


def restore(shell: Any, file: BinaryIO, header: dict[str, Any], request: dict[str, Any]) -> Any:
    """Loads the rest of a file whose header has been read, and returns a report."""
    skipped: dict[str, str] = header["skipped"]
    if not request["keeps_cwd"]:
        _enter_directory(shell, header["cwd"], skipped)
    for index, path in enumerate(header["path"]):
        if path not in sys.path:
            sys.path.insert(index, path)
    cell_definitions.by_value()
    values, failures = _load_values(file, header["names"])
    for name in header["modules"]:
        # Some are only aliases in sys.modules. A missing package is already in `failures`.
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)

    if file_format.KERNEL_STATE in values:
        _restore_kernel_state(values.pop(file_format.KERNEL_STATE), request["keeps_random_state"])
    else:
        skipped["the random state"] = failures.pop(file_format.KERNEL_STATE)
    shell.user_ns.update(values)
    skipped |= failures
    shell.pending_warning = header.get("warning", "")
    if skipped:
        listed = "; ".join(f"{name} ({reason})" for name, reason in skipped.items())
        shell.pending_warning += f"cellrun: this context was restored without {listed}\n"
    return {"skipped": [{"name": name, "reason": reason} for name, reason in skipped.items()]}
