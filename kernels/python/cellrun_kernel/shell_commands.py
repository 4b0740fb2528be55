"""Runs a cell's `!command` lines for `shell.Shell`.

A command runs in bash, in the kernel's own session, so that an interrupt reaches the command too.
"""

import shutil
import subprocess
import sys
import tempfile
from typing import IO

from cellrun_kernel import streams


def run(command: str) -> int:
    """Runs a command with its output going to the cell's output, and returns its exit status."""
    if getattr(sys.stdout, "buffer", None) is streams.stdout_bytes:
        sys.stdout.flush()
        return _run_and_wait(command, None)
    # sys.stdout has been replaced, for example by %%capture or redirect_stdout.
    status, text = capture(command)
    sys.stdout.write(text)
    return status


def capture(command: str) -> tuple[int, str]:
    """Runs a command, and returns its exit status and its combined stdout and stderr."""
    # Collect the output in a file. A pipe would stay open for as long as the command's background
    # jobs run.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="") as output:
        status = _run_and_wait(command, output)
        output.seek(0)
        return status, output.read()


def _run_and_wait(command: str, output: IO[str] | None) -> int:
    """Runs a command and returns its exit status.

    KeyboardInterrupt propagates and ends the cell, whereas IPython's own runner would swallow it.
    """
    argv = [shutil.which("bash") or "/bin/sh", "-c", command]
    return subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
