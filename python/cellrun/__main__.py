"""The `cellrun` command of a wheel, and `python -m cellrun`: executes the compiled program."""

import os
import signal
import sys

from cellrun._programs import command_line


def main() -> None:
    # Python ignores these two signals, and the program and its children would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    command = command_line(sys.argv[1:])
    try:
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"cellrun: cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
