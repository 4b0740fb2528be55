"""Start-up: from a bare interpreter to a serving kernel."""

import gc
import importlib.util
import os
import shlex
import sys

from cellrun_kernel import _native
from cellrun_kernel.fingerprint import Stamps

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
            f"{sys.executable} has no IPython. Start with scripts/run, which makes a venv that has"
            f" it, or install it: {shlex.quote(sys.executable)} -m pip install ipython"
        )

    # Start-up makes objects to keep, so collecting meanwhile would only cost time.
    gc.disable()
    _set_up_environment()
    stamps = Stamps()
    from cellrun_kernel import fork_server
    from cellrun_kernel.kernel import Kernel

    limit = options.get("--max-data-mb")
    kernel = Kernel(None if limit is None else int(limit))
    _native.prepare(kernel)
    if "--template" in options:
        modules = [name for name in options["--template"].split(",") if name]
        options["-f"] = fork_server.serve(kernel, modules, stamps)
    gc.enable()

    _import_from_working_directory()
    try:
        _native.serve(options["-f"])
    except OSError as error:
        sys.exit(f"cellrun-python: {error}")


def _set_up_environment() -> None:
    sys.argv[:] = [""]
    # In a cell's commands, `python` and `pip` are the kernel's own.
    path = os.environ.get("PATH") or os.defpath
    own = os.path.dirname(sys.executable) + os.pathsep
    os.environ["PATH"] = own + path.removeprefix(own)


def _import_from_working_directory() -> None:
    """As in a notebook: after the standard library, which a stray random.py must not replace."""
    is_site = (os.path.basename(entry).endswith("-packages") for entry in sys.path)
    sys.path.insert(next((i for i, yes in enumerate(is_site) if yes), len(sys.path)), "")
