"""`!command`: runs in bash, in the kernel's session, where an interrupt reaches it."""

import shutil
import subprocess
import sys
import tempfile
from typing import IO

from cellrun_kernel import streams


def run(command: str) -> int:
    """Run it as part of the cell's output, and return its status."""
    if getattr(sys.stdout, "buffer", None) is streams.stdout_bytes:
        sys.stdout.flush()
        return _wait(command, None)
    status, text = capture(command)  # under %%capture or redirect_stdout
    sys.stdout.write(text)
    return status


def capture(command: str) -> tuple[int, str]:
    """Return its status and both its streams."""
    # A pipe would stay open for as long as the command's background jobs run.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="") as output:
        status = _wait(command, output)
        output.seek(0)
        return status, output.read()


def _wait(command: str, output: IO[str] | None) -> int:
    """Unlike IPython's, this lets an interrupt go on to end the cell."""
    argv = [shutil.which("bash") or "/bin/sh", "-c", command]
    return subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
