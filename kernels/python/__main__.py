"""Run the kernel: ``python THIS_DIRECTORY -f CONNECTION_FILE``. Any Python can parse this file."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(sys.executable + " is too old: cellrun needs Python 3.10 or later")

from cellrun_kernel.launch import main

del sys.path[0]  # this directory, which cells have no business importing from
main()
