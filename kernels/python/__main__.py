"""Runs the kernel: `python THIS_DIRECTORY -f CONNECTION_FILE`.

This file uses no recent syntax, so that a Python that is too old can still report that.
"""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(sys.executable + " is too old: cellrun needs Python 3.10 or later")

from cellrun_kernel.launch import main

# Remove this directory from the import path, so that cells do not import from it.
del sys.path[0]
main()
