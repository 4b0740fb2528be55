"""Patches matplotlib so that figures become results.

Figures use the inline backend, and savefig to a PNG file also gives a result. Within one cell, a
figure is shown only once unless it changes.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from cellrun_kernel.import_hooks import when_imported
from cellrun_kernel.results import e2b_fields, tick_cache
from cellrun_kernel.results.tick_cache import with_tick_cache

_INLINE = "module://matplotlib_inline.backend_inline"
_PNG_COMPRESS_LEVEL = 2  # half the time of the default, for about a third more bytes

# The figures that this cell has shown, each with the ids of the artists that it had then.
_shown: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()


class _PerThread(threading.local):
    drawing = False
    formatting = False


_thread = _PerThread()


def install() -> None:
    when_imported("matplotlib", _patch_matplotlib)
    when_imported("matplotlib.axis", tick_cache.patch_axis)
    when_imported("matplotlib.figure", _patch_figure)
    when_imported("matplotlib.pyplot", _patch_pyplot)
    when_imported("matplotlib.backends.backend_agg", _patch_agg)


def begin_cell() -> None:
    """Forgets which figures have been shown, so that the new cell can show each of them again."""
    _shown.clear()


def is_drawing() -> bool:
    """Returns whether this thread is inside a matplotlib call that draws or saves a figure."""
    return _thread.drawing


@contextlib.contextmanager
def formatting() -> Iterator[None]:
    """Marks the time in which this thread turns a figure into a result."""
    _thread.formatting = True
    try:
        yield
    finally:
        _thread.formatting = False


def record_shown(figure: Any) -> None:
    """Records that this cell has shown the figure in its current state.

    Changes are detected through matplotlib's `stale` flags. Every setter sets the flag of its own
    artist, but some artists, such as tick labels, do not pass it on to their figure. So this clears
    the flag of every artist, and `was_shown` reads all of them.
    """
    artists = figure.findobj()
    for artist in artists:
        artist.stale = False
    _shown[figure] = list(map(id, artists))


def was_shown(figure: Any) -> bool:
    """Returns whether this cell has shown the figure, and the figure has not changed since."""
    if figure not in _shown:
        return False
    artists = figure.findobj()
    return _shown[figure] == list(map(id, artists)) and not any(a.stale for a in artists)


def _wrap_draw(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a canvas method that draws, so that drawing does not count as changing the figure.

    Drawing sets and clears `stale` flags, although the figure stays the same.
    """

    @functools.wraps(draw)
    def wrapper(canvas: Any, *args: Any, **kwargs: Any) -> Any:
        if _thread.drawing:
            return draw(canvas, *args, **kwargs)
        unchanged = was_shown(canvas.figure)
        _shown.pop(canvas.figure, None)
        _thread.drawing = True
        try:
            return draw(canvas, *args, **kwargs)
        finally:
            _thread.drawing = False
            if unchanged:
                record_shown(canvas.figure)

    return wrapper


def _with_quick_png(print_figure: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps print_figure, so that a result's PNG is compressed quickly. Files are not affected."""

    @functools.wraps(print_figure)
    def wrapper(canvas: Any, *args: Any, **kwargs: Any) -> Any:
        if _thread.formatting and kwargs.get("format") == "png" and hasattr(canvas, "buffer_rgba"):
            kwargs.setdefault("pil_kwargs", {"compress_level": _PNG_COMPRESS_LEVEL})
        return print_figure(canvas, *args, **kwargs)

    return wrapper


def _patch_matplotlib(matplotlib: Any) -> None:
    """Selects the inline backend, unless the user has asked for a backend other than Agg.

    Scripts choose Agg because they have no screen, but still want their figures to be seen.
    """
    if (os.environ.get("MPLBACKEND") or "agg").lower() == "agg":
        matplotlib.rcParams["backend"] = _INLINE
    matplotlib.use = _with_inline_for_agg(matplotlib.use)


def _with_inline_for_agg(select_backend: Callable[..., None]) -> Callable[..., None]:
    """Wraps a function that selects a backend, so that it selects inline in place of Agg."""

    @functools.wraps(select_backend)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        if args and str(args[0]).lower() == "agg":
            args = (_INLINE, *args[1:])
        select_backend(*args, **kwargs)

    return wrapper


def _patch_pyplot(pyplot: Any) -> None:
    """Skips pyplot's refresh of figure windows after each cell, since inline figures have none.

    Also makes switch_backend select the inline backend in place of Agg.
    """
    refresh = pyplot._draw_all_if_interactive

    @functools.wraps(refresh)
    def refresh_windows() -> None:
        if pyplot.get_fignums() and pyplot.get_backend() not in (_INLINE, "inline"):
            refresh()

    pyplot._draw_all_if_interactive = refresh_windows
    pyplot.switch_backend = _with_inline_for_agg(pyplot.switch_backend)


def _patch_agg(module: Any) -> None:
    module.FigureCanvasAgg.draw = _wrap_draw(module.FigureCanvasAgg.draw)


def _patch_figure(module: Any) -> None:
    """Registers the PNG formatter for figures, and makes savefig show the PNG that it wrote."""
    from IPython.core.pylabtools import print_figure

    # The inline backend registers this formatter too, but only once pyplot loads it, and a Figure
    # can be made without pyplot.
    png = get_ipython().display_formatter.formatters["image/png"]
    png.for_type(module.Figure, functools.partial(print_figure, fmt="png", base64=True))

    canvas = module.FigureCanvasBase
    canvas.print_figure = _wrap_draw(_with_quick_png(with_tick_cache(canvas.print_figure)))
    module.Figure.draw = with_tick_cache(module.Figure.draw)
    module.Figure.tight_layout = with_tick_cache(module.Figure.tight_layout)
    savefig = module.Figure.savefig

    @functools.wraps(savefig)
    def savefig_and_show(figure: Any, fname: Any, *args: Any, **kwargs: Any) -> None:
        savefig(figure, fname, *args, **kwargs)
        path = _png_path(figure, fname, kwargs.get("format"))
        if path is not None and path.is_file() and not was_shown(figure):
            _show_saved(figure, path)

    module.Figure.savefig = savefig_and_show


def _png_path(figure: Any, target: Any, file_format: str | None) -> Path | None:
    """Returns the path that savefig wrote to, or None if the target was not a PNG file."""
    if not isinstance(target, str | os.PathLike):
        return None
    name = os.fsdecode(target)
    file_format = file_format or os.path.splitext(name)[1][1:]
    if not file_format:
        file_format = figure.canvas.get_default_filetype()
        name = f"{name.rstrip('.')}.{file_format}"
    return Path(name) if file_format.lower() == "png" else None


def _show_saved(figure: Any, path: Path) -> None:
    """Publishes the saved PNG file as the figure's result, without drawing the figure again."""
    bundle = {"text/plain": repr(figure), "image/png": path.read_bytes()}
    e2b_fields.add(figure, bundle)
    get_ipython().display_pub.publish(bundle, {})
    record_shown(figure)
