"""Start-up: from a bare interpreter to a serving kernel."""

import importlib.util
import os
import shlex
import sys

from cellrun_kernel import _native


def main() -> None:
    arguments = sys.argv[1:]
    if len(arguments) < 2 or arguments[0] != "-f":
        sys.exit("usage: cellrun-python [--python PATH] -f CONNECTION_FILE")
    if importlib.util.find_spec("IPython") is None:
        sys.exit(
            f"{sys.executable} has no IPython. Start with scripts/run, which makes a venv that has"
            f" it, or install it: {shlex.quote(sys.executable)} -m pip install ipython"
        )

    _set_up_environment()
    from cellrun_kernel.kernel import Kernel

    _native.prepare(Kernel())
    _import_from_working_directory()
    try:
        _native.serve(arguments[1])
    except OSError as error:
        sys.exit(f"cellrun-python: {error}")


def _set_up_environment() -> None:
    sys.argv[:] = [""]
    # In a cell's commands, `python` and `pip` are the kernel's own.
    path = os.environ.get("PATH") or os.defpath
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + path


def _import_from_working_directory() -> None:
    """As in a notebook: after the standard library, which a stray random.py must not replace."""
    is_site = (os.path.basename(entry).endswith("-packages") for entry in sys.path)
    sys.path.insert(next((i for i, yes in enumerate(is_site) if yes), len(sys.path)), "")
