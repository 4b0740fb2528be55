"""Does ahead of time the lazy imports, caching and copying that a first cell would pay for."""

import sys
from collections.abc import Callable
from typing import Any

from cellrun_kernel import forking
from cellrun_kernel.kernel import Kernel


def _rehearse(kernel: Kernel, *cells: bytes) -> None:
    for code in cells:
        kernel.execute(code, None, None, 0, False, False, False, False)
    kernel.shell.forget_cells()


def warm_template(kernel: Kernel) -> None:
    _rehearse(kernel, b"[{'a': 1.5}]", b"1 / 0", b"__import__('asyncio')")
    kernel.shell.loop.close()


def warm_copy(kernel: Kernel) -> None:
    """Take the page faults of a first cell now, while nobody may be waiting."""
    _rehearse(kernel, b"1 + 1")
    kernel.moved()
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


_pending = [
    (["pandas"], _warm_pandas),
    (["matplotlib.pyplot"], _warm_pyplot),
    (["pandas", "matplotlib.pyplot"], _warm_pandas_plots),
]


def warm_libraries(kernel: Kernel) -> None:
    """Use each library that has been imported, if that has not been done yet."""
    for entry in list(_pending):
        needs, warm = entry
        if all(name in sys.modules for name in needs):
            _pending.remove(entry)
            warm(kernel.shell.display_formatter.format)
