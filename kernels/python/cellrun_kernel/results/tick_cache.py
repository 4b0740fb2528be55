"""Keeps matplotlib from computing the same ticks again and again while it lays out a figure.

For one picture, matplotlib places and formats the ticks of each axis about fifteen times, and
measures their labels nearly as often. Here both results are remembered, for the length of one call
that draws or measures the figure, and while the axes keep their position and their limits.
"""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class _Entry:
    cache_key: tuple[Any, ...]
    ticks: list[Any]
    label_boxes: tuple[list[Any], list[Any]] | None = None


class _PerThread(threading.local):
    # Keyed by id(major formatter), because axes that share a formatter overwrite its state. None
    # outside the calls that `with_tick_cache` has wrapped.
    entries: dict[int, _Entry] | None = None


_thread = _PerThread()


def with_tick_cache(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a method of a figure or a canvas, so that ticks are remembered while it runs."""

    @functools.wraps(method)
    def wrapper(owner: Any, *args: Any, **kwargs: Any) -> Any:
        # A handler of draw events may change anything about the ticks.
        if _thread.entries is not None or owner.figure.canvas.callbacks.callbacks.get("draw_event"):
            return method(owner, *args, **kwargs)
        _thread.entries = {}
        try:
            return method(owner, *args, **kwargs)
        finally:
            _thread.entries = None

    return wrapper


def _cache_key(axis: Any) -> tuple[Any, ...]:
    """Returns whatever may change the axis's ticks or their labels in the course of a drawing."""
    axes = axis.axes
    return (
        axis,
        axis.major.locator,
        axis.minor.locator,
        axis.minor.formatter,
        axis.figure.dpi,
        axes.viewLim.get_points().tobytes(),
        axes.bbox.get_points().tobytes(),
    )


def _runs_user_code(axis: Any) -> bool:
    """A user's formatter or locator may keep state, so it must be called as often as usual."""
    for part in (
        axis.major.formatter,
        axis.minor.formatter,
        axis.major.locator,
        axis.minor.locator,
    ):
        while hasattr(part, "func"):  # a FuncFormatter, or a functools.partial
            part = part.func
        if not str(getattr(part, "__module__", "")).startswith(("matplotlib.", "pandas.")):
            return True
    return False


def patch_axis(module: Any) -> None:
    """Patches matplotlib.axis, unless this version lacks the private methods in question."""
    update_ticks = getattr(module.Axis, "_update_ticks", None)
    measure_labels = getattr(module.Axis, "_get_ticklabel_bboxes", None)
    if update_ticks is None or measure_labels is None:
        return

    @functools.wraps(update_ticks)
    def update_ticks_once(axis: Any) -> Any:
        entries = _thread.entries
        # Polar, 3D and third-party axes have more state than `_cache_key` knows.
        if entries is None or type(axis) not in (module.XAxis, module.YAxis):
            return update_ticks(axis)
        formatter_id, cache_key = id(axis.major.formatter), _cache_key(axis)
        entry = entries.get(formatter_id)
        if entry is None or entry.cache_key != cache_key or _runs_user_code(axis):
            entry = entries[formatter_id] = _Entry(cache_key, update_ticks(axis))
        return entry.ticks

    @functools.wraps(measure_labels)
    def measure_labels_once(axis: Any, ticks: Any, *args: Any, **kwargs: Any) -> Any:
        entry = (_thread.entries or {}).get(id(axis.major.formatter))
        if entry is None or entry.ticks is not ticks:
            return measure_labels(axis, ticks, *args, **kwargs)
        if entry.label_boxes is None:
            entry.label_boxes = measure_labels(axis, ticks, *args, **kwargs)
        return entry.label_boxes

    module.Axis._update_ticks = update_ticks_once
    module.Axis._get_ticklabel_bboxes = measure_labels_once
    _skip_ticks_in_layout_pass(module.Tick)


def _skip_ticks_in_layout_pass(tick_class: Any) -> None:
    """Saving with a tight box draws twice. The first pass is for the layout, and needs no ticks."""
    draw = tick_class.draw

    @functools.wraps(draw)
    def draw_unless_layout_pass(tick: Any, renderer: Any) -> None:
        # For that pass, matplotlib hides the renderer's drawing methods behind instance attributes.
        is_layout_pass = "draw_text" in vars(renderer) and tick.figure.canvas.is_saving()
        # A label's box gets its position only when it is drawn.
        has_box = tick.label1.get_bbox_patch() or tick.label2.get_bbox_patch()
        if _thread.entries is None or not is_layout_pass or has_box:
            draw(tick, renderer)

    tick_class.draw = draw_unless_layout_pass
