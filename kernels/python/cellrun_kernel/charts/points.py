"""Builds charts of the types `line` and `scatter`.

`classify` creates a `Trace` for each line or set of markers, and `figures` passes them to
`read_points`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from cellrun_kernel.charts.axis import ChartAxis
from cellrun_kernel.charts.common import Fields, Floats, UnsupportedChart, are_whole
from cellrun_kernel.charts.geometry import vertices
from cellrun_kernel.charts.legends import LegendItem, Legends
from cellrun_kernel.charts.style import has_stroke, style_of, style_of_point
from cellrun_kernel.charts.subplot import Subplot

# With more unnamed hues than this, the colours are a continuous scale and not categories.
_MAX_UNNAMED_HUES = 20


@dataclass
class Trace:
    """One plotted line, or one set of markers."""

    artist: Line2D | PathCollection
    label: str

    @property
    def is_joined(self) -> bool:
        """Returns whether the points are joined by a line."""
        return isinstance(self.artist, Line2D) and has_stroke(self.artist)

    @cached_property
    def xy(self) -> Floats:
        """Returns the points as rows of x and y, with NaN for a missing coordinate."""
        if isinstance(self.artist, Line2D):
            return vertices(self.artist)
        return np.ma.filled(np.ma.asarray(self.artist.get_offsets(), dtype=float), np.nan)


@dataclass
class _Series:
    """The points of one element of the chart. A trace may give several series, or share one."""

    name: str | None
    xy: Floats


def read_points(subplot: Subplot, traces: Sequence[Trace]) -> Fields:
    """Returns the chart, with one element for each series. May raise UnsupportedChart."""
    x, y = subplot.x, subplot.y
    x.detect_string_index(
        np.concatenate([trace.xy[:, 0] for trace in traces]), has_bars=subplot.has_bars
    )
    for trace in traces:
        if trace.is_joined:
            _check_categories(x, trace.xy[:, 0])
            _check_categories(y, trace.xy[:, 1])

    elements = [
        {
            "label": series.name or f"Line {number}",
            "points": list(zip(x.values(series.xy[:, 0]), y.values(series.xy[:, 1]), strict=True)),
        }
        for number, series in enumerate(_series(traces, subplot.legends))
    ]
    fields = x.label_fields("x") | x.tick_fields("x") | y.label_fields("y") | y.tick_fields("y")
    return subplot.chart(_chart_type(traces), elements, **fields)


def _chart_type(traces: Sequence[Trace]) -> str:
    """Returns "scatter" if there are markers, and otherwise "line".

    Markers beside lines do not count if they only highlight single points, or points of the lines.
    """
    lines = [trace.xy for trace in traces if trace.is_joined]
    markers = [trace.xy for trace in traces if not trace.is_joined]
    if not lines:
        return "scatter"
    if not markers:
        return "line"
    on_lines = np.concatenate(lines) @ (1, 1j)
    only_highlight = all(
        len(xy) == 1 or np.isin(_finite(xy) @ (1, 1j), on_lines).all() for xy in markers
    )
    return "line" if only_highlight else "scatter"


def _check_categories(axis: ChartAxis, positions: Floats) -> None:
    """Raises UnsupportedChart if a line has vertices between the categories of the axis.

    A line may be shifted as a whole, as seaborn's `dodge` does.
    """
    positions = positions[np.isfinite(positions)]
    if axis.categories and not are_whole(positions - positions[:1]):
        raise UnsupportedChart("a curve between categories")


def _finite(xy: Floats) -> Floats:
    return xy[np.isfinite(xy).all(axis=1)]


def _series(traces: Sequence[Trace], legends: Legends) -> list[_Series]:
    """Returns the series that the traces make up.

    Each line is one series, and keeps its gaps. Markers with the same name are one series, even if
    separate calls drew them.
    """
    names = legends.names([LegendItem(trace.label, style_of(trace.artist)) for trace in traces])
    found: list[_Series] = []
    markers: dict[str, _Series] = {}
    for trace, name in zip(traces, names, strict=True):
        if trace.is_joined:
            found.append(_Series(name, trace.xy))
            continue
        for part in _split_by_hue(trace, name, legends):
            part.xy = _finite(part.xy)
            if part.name in markers:
                markers[part.name].xy = np.concatenate([markers[part.name].xy, part.xy])
                continue
            found.append(part)
            if part.name:
                markers[part.name] = part
    return found


def _split_by_hue(trace: Trace, name: str | None, legends: Legends) -> list[_Series]:
    """Splits markers into one series for each hue that the legend names, and one for the rest."""
    points = trace.artist
    if not isinstance(points, PathCollection) or not legends.max_named_styles:
        return [_Series(name, trace.xy)]

    drawn = np.flatnonzero(np.isfinite(trace.xy).all(axis=1))
    _, firsts, kinds = np.unique(_style_ids(points)[drawn], return_index=True, return_inverse=True)
    if len(firsts) < 2:
        return [_Series(name, trace.xy)]

    names: list[str | None] = [None]
    if len(firsts) <= legends.max_named_styles + _MAX_UNNAMED_HUES:
        names = legends.names(
            [LegendItem(trace.label, style_of_point(points, i)) for i in drawn[firsts]]
        )
    named = {each for each in names if each}
    if None in names:
        whole = legends.name_of_collection(LegendItem(trace.label, style_of(points)))
        # Legend texts that are all numbers are samples of a colour scale, which some points match
        # by chance.
        if whole or not any(map(str.isalpha, "".join(named))):
            return [_Series(whole, trace.xy)]

    name_of_point = np.array([each or "" for each in names])[kinds]
    in_order = legends.in_order(named)
    if None in names:
        in_order.append("")
    return [_Series(each or None, trace.xy[drawn[name_of_point == each]]) for each in in_order]


def _style_ids(points: PathCollection) -> Floats:
    """Returns, for each point, a number that identifies its colour and its marker shape."""
    count = len(np.asarray(points.get_offsets()))
    colours = np.asarray(points.get_facecolor(), float)
    if not colours.size:
        colours = np.asarray(points.get_edgecolor(), float)
    packed_colours = np.rint(colours.reshape(-1, 4)[:, :3] * 255) @ (1, 1 << 8, 1 << 16)

    outlines: dict[bytes, int] = {}
    markers = [
        outlines.setdefault(vertices(p).tobytes(), len(outlines)) for p in points.get_paths()
    ]
    return np.resize(packed_colours, count) + np.resize(markers, count) * float(1 << 24)
