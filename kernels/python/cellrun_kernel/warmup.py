"""Runs sample cells ahead of time, so that a context's first real cell is fast.

A first cell would otherwise pay for lazy imports, cold caches and copy-on-write page faults.
`fork_server` calls these functions.
"""

import sys
from collections.abc import Callable
from typing import Any

from cellrun_kernel import forking
from cellrun_kernel.kernel import Kernel


def _run_and_forget(kernel: Kernel, *cells: bytes) -> None:
    """Runs the cells, and then removes them from the shell's history."""
    for code in cells:
        kernel.execute(code, None, None, None, None, 0, False, False, False, False, False)
    kernel.shell.clear_history()


def warm_fork_server(kernel: Kernel) -> None:
    """Runs a result, an error and the import of asyncio, so that every fork inherits the work."""
    _run_and_forget(kernel, b"[{'a': 1.5}]", b"1 / 0", b"__import__('asyncio')")
    kernel.shell.loop.close()
    forking.reseed()  # the first call makes OpenSSL load its provider


def warm_forked_kernel(kernel: Kernel) -> None:
    """Takes the page faults of a first cell in a new fork, which may not have a client yet."""
    _run_and_forget(kernel, b"1 + 1")
    kernel.directory_changed()
    forking.reseed()


def _warm_pandas(show: Callable[[Any], object]) -> None:
    show(sys.modules["pandas"].DataFrame({"n": [1], "x": [0.5], "s": ["a"]}))


def _warm_pyplot(show: Callable[[Any], object]) -> None:
    pyplot = sys.modules["matplotlib.pyplot"]
    figure, axes = pyplot.subplots()
    axes.plot([0, 1], label="a")
    axes.set_title("a")
    axes.legend()
    show(figure)
    pyplot.close(figure)


def _warm_pandas_plots(show: Callable[[Any], object]) -> None:
    sys.modules["pandas"].Series([0, 1]).plot()
    sys.modules["matplotlib.pyplot"].close("all")


# The warm-ups that have not run yet, each with the modules that it needs.
_pending = [
    (["pandas"], _warm_pandas),
    (["matplotlib.pyplot"], _warm_pyplot),
    (["pandas", "matplotlib.pyplot"], _warm_pandas_plots),
]


def warm_libraries(kernel: Kernel) -> None:
    """Uses each known library once, if it has been imported and has not been warmed up yet."""
    for entry in list(_pending):
        needs, warm = entry
        if all(name in sys.modules for name in needs):
            _pending.remove(entry)
            warm(kernel.shell.display_formatter.format)
