"""`!command`: runs in bash, on the kernel's own descriptors and in its process group."""

import codecs
import io
import shutil
import subprocess
import sys
from typing import cast

from cellrun_kernel import streams


def run(command: str) -> int:
    """Return the exit status. An interrupt ends the command, and goes on to end the cell."""
    # Under %%capture or redirect_stdout, the output has to pass through sys.stdout.
    relayed = sys.stdout is not streams.stdout
    with subprocess.Popen(
        [shutil.which("bash") or "/bin/sh", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if relayed else None,
        stderr=subprocess.STDOUT if relayed and sys.stderr is not streams.stderr else None,
    ) as child:
        try:
            if relayed:
                _relay(cast(io.BufferedReader, child.stdout))
            return child.wait()
        except KeyboardInterrupt:
            child.kill()
            child.wait()
            raise


def _relay(pipe: io.BufferedReader) -> None:
    for text in codecs.iterdecode(iter(pipe.read1, b""), "utf-8", "replace"):
        sys.stdout.write(text)
