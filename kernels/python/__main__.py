"""Run the kernel: ``python THIS_DIRECTORY -f CONNECTION_FILE``."""

import sys

from cellrun_kernel.launch import main

del sys.path[0]  # this directory, which cells have no business importing from
main()
