"""Starts the kernel: parses the command line, creates the `Kernel` and hands it to the C runtime.

`__main__.py` calls `main`. With `--template`, the process becomes a fork server (fork_server.py),
and only the kernels that it forks go on to serve requests.
"""

import gc
import importlib.util
import os
import shlex
import sys

from cellrun_kernel import _native
from cellrun_kernel.fingerprint import Fingerprint

_USAGE = """\
usage: cellrun-python [--python PATH] -f CONNECTION_FILE

The server also uses these:
  --max-data-mb N      add E2B's fields to results, up to that size
  --template MODULES   import these, and then fork a kernel for each order on descriptor 0"""


def main() -> None:
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    if "-f" not in options and "--template" not in options:
        sys.exit(_USAGE)
    if importlib.util.find_spec("IPython") is None:
        sys.exit(
            f"{sys.executable} has no IPython. Give --python a Python that has it, or install it:"
            f" {shlex.quote(sys.executable)} -m pip install ipython"
        )

    # The objects that start-up creates are kept, so collecting garbage now would only cost time.
    gc.disable()
    _set_up_environment()
    # Take the fingerprint before the imports below.
    fingerprint = Fingerprint()
    from cellrun_kernel import fork_server
    from cellrun_kernel.kernel import Kernel

    limit = options.get("--max-data-mb")
    kernel = Kernel(None if limit is None else int(limit))
    _native.prepare(kernel)
    if "--template" in options:
        modules = [name for name in options["--template"].split(",") if name]
        options["-f"] = fork_server.serve(kernel, modules, fingerprint)
    gc.enable()

    _add_working_directory_to_path()
    try:
        _native.serve(options["-f"])
    except OSError as error:
        sys.exit(f"cellrun-python: {error}")


def _set_up_environment() -> None:
    """Hides the kernel's arguments from cells, and puts this Python's directory first in PATH."""
    sys.argv[:] = [""]
    # This makes `python` and `pip` in a cell's shell commands those of the kernel's environment.
    path = os.environ.get("PATH") or os.defpath
    python_directory = os.path.dirname(sys.executable) + os.pathsep
    os.environ["PATH"] = python_directory + path.removeprefix(python_directory)


def _add_working_directory_to_path() -> None:
    """Lets cells import from the working directory, as in a notebook.

    The entry goes after the standard library, so that a stray random.py cannot replace a standard
    module, and before the site packages.
    """
    for index, entry in enumerate(sys.path):
        if os.path.basename(entry).endswith("-packages"):
            sys.path.insert(index, "")
            return
    sys.path.append("")
