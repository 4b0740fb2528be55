"""Runs the Python kernel in an image sandbox, in place of the kernel's own __main__.py.

The image's Python runs the kernel if it can load the kernel's C module and IPython. Otherwise it
hands over to the host's Python. This file uses no recent syntax, so that any Python 3 can do that.
"""

import gc
import importlib.util
import os
import site
import sys

CELLRUN_PATH = os.path.dirname(sys.path[0])
HOST_VENV = os.path.join(CELLRUN_PATH, "venv")


def can_run_kernel() -> bool:
    if sys.version_info < (3, 10):  # noqa: UP036
        return False
    if importlib.util.find_spec("IPython") is None:
        sys.path.append(os.path.join(CELLRUN_PATH, "ipython"))
    try:
        importlib.import_module("cellrun_kernel._native")
        return importlib.import_module("IPython").version_info >= (8, 5)
    except Exception:
        return False


def add_user_site() -> None:
    """Lets a running kernel import what pip installs for a user, even the first such package."""
    directory = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or directory in sys.path:
        return
    try:
        os.makedirs(directory, exist_ok=True)
    except OSError:
        return
    others = [index for index, path in enumerate(sys.path) if path.endswith("-packages")]
    sys.path.insert(min(others, default=len(sys.path)), directory)


gc.disable()
sys.argv += ["--warm", "first"]  # the sandbox usually waits in a pool meanwhile
if sys.prefix == HOST_VENV:
    sys.path[0] = os.path.join(CELLRUN_PATH, "host-kernel")
elif can_run_kernel():
    add_user_site()
    sys.argv += ["--path", "keep"]
else:
    python = os.path.join(HOST_VENV, "bin/python")
    os.execv(python, [python] + sys.argv)  # noqa: RUF005

from cellrun_kernel.launch import main  # noqa: E402

del sys.path[0]
main()
