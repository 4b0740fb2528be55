"""Starts the kernel: parses the command line, creates the `Kernel` and hands it to the C runtime.

`__main__.py` calls `main`. With `--template` or `--shared`, the process becomes a fork server
(fork_server.py, shared_fork_server.py), and only the kernels that it forks go on to serve requests.
"""

import gc
import importlib.util
import os
import shlex
import sys
from typing import TYPE_CHECKING

from cellrun_kernel import _native
from cellrun_kernel.fingerprint import Fingerprint

if TYPE_CHECKING:
    from cellrun_kernel.kernel import Kernel

_USAGE = """\
usage: cellrun-python [--python PATH] -f CONNECTION_FILE

The server and the gateway also use these:
  --max-data-mb N      add E2B's fields to results, up to that size
  --path keep          leave PATH as it is
  --warm first         warm up before the first fork, even with no modules to import
  --template MODULES   import these, and then fork a kernel for each order on descriptor 0
  --shared MODULES     import these, and then fork into each sandbox named on descriptor 3"""


def main() -> None:
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    if not options.keys() & {"-f", "--template", "--shared"}:
        sys.exit(_USAGE)
    if importlib.util.find_spec("IPython") is None:
        sys.exit(
            f"{sys.executable} has no IPython. Give --python a Python that has it, or install it:"
            f" {shlex.quote(sys.executable)} -m pip install ipython"
        )

    # The objects that start-up creates are kept, so collecting garbage now would only cost time.
    gc.disable()
    if "--shared" in options:
        connection_file = _run_shared_fork_server(options)
    elif "--template" in options:
        connection_file = _run_fork_server(options)
    else:
        _create_kernel(options)
        connection_file = options["-f"]
    gc.enable()

    _add_working_directory_to_path()
    try:
        _native.serve(connection_file)
    except OSError as error:
        sys.exit(f"cellrun-python: {error}")


def _create_kernel(options: dict[str, str]) -> "Kernel":
    sys.argv[:] = [""]  # hides the kernel's arguments from cells
    if options.get("--path") != "keep":
        _put_python_first_in_path()
    from cellrun_kernel.kernel import Kernel

    limit = options.get("--max-data-mb")
    kernel = Kernel(None if limit is None else int(limit))
    _native.prepare(kernel)
    return kernel


def _split_modules(names: str) -> list[str]:
    return [name for name in names.split(",") if name]


def _run_fork_server(options: dict[str, str]) -> str:
    fingerprint = Fingerprint()  # before the imports
    kernel = _create_kernel(options)
    from cellrun_kernel import fork_server

    modules = _split_modules(options["--template"])
    return fork_server.serve(kernel, modules, fingerprint, options.get("--warm") == "first")


def _run_shared_fork_server(options: dict[str, str]) -> str:
    from cellrun_kernel.root_fs import RootFsChanges

    before_imports = Fingerprint(), RootFsChanges(), dict(os.environb)
    # The limit serves for the warm-up. Each sandbox's server then sends its own.
    kernel = _create_kernel(options | {"--max-data-mb": "1"})
    from cellrun_kernel.shared_fork_server import InitialState, serve

    return serve(kernel, _split_modules(options["--shared"]), InitialState(*before_imports))


def _put_python_first_in_path() -> None:
    """Makes `python` and `pip` in a cell's shell commands those of the kernel's environment."""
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
