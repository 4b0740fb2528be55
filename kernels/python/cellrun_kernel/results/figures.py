"""matplotlib: figures are inline, savefig gives a result, and an unchanged figure comes once."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from cellrun_kernel.import_hooks import when_imported
from cellrun_kernel.results import e2b_fields

_INLINE = "module://matplotlib_inline.backend_inline"

# The figures that this cell has shown, each with the ids of the artists that it had then.
_shown: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()


class _PerThread(threading.local):
    drawing = False


_thread = _PerThread()


def install() -> None:
    when_imported("matplotlib", _choose_inline)
    when_imported("matplotlib.figure", _adapt_figures)
    when_imported("matplotlib.pyplot", _adapt_pyplot)
    when_imported("matplotlib.backends.backend_agg", _adapt_agg)


def begin_cell() -> None:
    _shown.clear()


def is_drawing() -> bool:
    return _thread.drawing


# Every setter marks its own artist as stale, but not every artist tells its figure; tick labels do
# not. So the marks are cleared on all of them, and read from all of them.


def note_shown(figure: Any) -> None:
    artists = figure.findobj()
    for artist in artists:
        artist.stale = False
    _shown[figure] = list(map(id, artists))


def was_shown(figure: Any) -> bool:
    """Whether this cell has shown the figure as it is now."""
    if figure not in _shown:
        return False
    artists = figure.findobj()
    return _shown[figure] == list(map(id, artists)) and not any(a.stale for a in artists)


def _as_drawing(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a canvas's method that draws: that sets and clears marks, but changes nothing."""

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
                note_shown(canvas.figure)

    return wrapper


def _choose_inline(matplotlib: Any) -> None:
    """Scripts choose Agg because they have no screen, and still mean their figures to be seen."""
    if (os.environ.get("MPLBACKEND") or "agg").lower() == "agg":
        matplotlib.rcParams["backend"] = _INLINE
    matplotlib.use = _with_inline_for_agg(matplotlib.use)


def _with_inline_for_agg(choose: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(choose)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        if args and str(args[0]).lower() == "agg":
            args = (_INLINE, *args[1:])
        choose(*args, **kwargs)

    return wrapper


def _adapt_pyplot(pyplot: Any) -> None:
    """After each cell, pyplot refreshes the windows of its figures. Inline ones have none."""
    refresh = pyplot._draw_all_if_interactive

    def refresh_windows() -> None:
        if pyplot.get_fignums() and pyplot.get_backend() not in (_INLINE, "inline"):
            refresh()

    pyplot._draw_all_if_interactive = refresh_windows
    pyplot.switch_backend = _with_inline_for_agg(pyplot.switch_backend)


def _adapt_agg(module: Any) -> None:
    module.FigureCanvasAgg.draw = _as_drawing(module.FigureCanvasAgg.draw)


def _adapt_figures(module: Any) -> None:
    from IPython.core.pylabtools import print_figure

    # pyplot's backend does this too, but a Figure can be made without pyplot.
    png = get_ipython().display_formatter.formatters["image/png"]
    png.for_type(module.Figure, functools.partial(print_figure, fmt="png", base64=True))

    canvas = module.FigureCanvasBase
    canvas.print_figure = _as_drawing(canvas.print_figure)
    savefig = module.Figure.savefig

    @functools.wraps(savefig)
    def savefig_and_show(figure: Any, fname: Any, *args: Any, **kwargs: Any) -> None:
        savefig(figure, fname, *args, **kwargs)
        path = _png_path(figure, fname, kwargs.get("format"))
        if path is not None and path.is_file() and not was_shown(figure):
            _show_saved(figure, path)

    module.Figure.savefig = savefig_and_show


def _png_path(figure: Any, target: Any, file_format: str | None) -> Path | None:
    """Where savefig wrote, if that is a PNG file."""
    if not isinstance(target, str | os.PathLike):
        return None
    name = os.fsdecode(target)
    file_format = file_format or os.path.splitext(name)[1][1:]
    if not file_format:
        file_format = figure.canvas.get_default_filetype()
        name = f"{name.rstrip('.')}.{file_format}"
    return Path(name) if file_format.lower() == "png" else None


def _show_saved(figure: Any, path: Path) -> None:
    bundle = {"text/plain": repr(figure), "image/png": path.read_bytes()}
    e2b_fields.add(figure, bundle)
    get_ipython().display_pub.publish(bundle, {})
    note_shown(figure)
