"""Line and scatter charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from cellrun_kernel.charts.axis import Ruler
from cellrun_kernel.charts.common import Fields, Floats, Inexpressible, are_whole
from cellrun_kernel.charts.geometry import vertices
from cellrun_kernel.charts.legends import Legends, Mark
from cellrun_kernel.charts.style import has_stroke, look_of, look_of_point
from cellrun_kernel.charts.subplot import Panel

_MOST_UNNAMED_HUES = 20  # any more are a scale


@dataclass
class Trace:
    """A line, or a set of markers."""

    artist: Line2D | PathCollection
    label: str

    @property
    def is_joined(self) -> bool:
        return isinstance(self.artist, Line2D) and has_stroke(self.artist)

    @cached_property
    def xy(self) -> Floats:
        if isinstance(self.artist, Line2D):
            return vertices(self.artist)
        return np.ma.filled(np.ma.asarray(self.artist.get_offsets(), dtype=float), np.nan)


@dataclass
class _Series:
    name: str | None
    xy: Floats


def read_points(panel: Panel, traces: Sequence[Trace]) -> Fields:
    x, y = panel.x, panel.y
    x.adopt_index(np.concatenate([trace.xy[:, 0] for trace in traces]), has_bars=panel.has_bars)
    for trace in traces:
        if trace.is_joined:
            _check_categories(x, trace.xy[:, 0])
            _check_categories(y, trace.xy[:, 1])

    elements = [
        {
            "label": series.name or f"Line {number}",
            "points": list(zip(x.values(series.xy[:, 0]), y.values(series.xy[:, 1]), strict=True)),
        }
        for number, series in enumerate(_series(traces, panel.legends))
    ]
    fields = x.caption("x") | x.graduation("x") | y.caption("y") | y.graduation("y")
    return panel.chart(_kind(traces), elements, **fields)


def _kind(traces: Sequence[Trace]) -> str:
    """Markers make a scatter chart, unless they only pick out a few points or those of a line."""
    lines = [trace.xy for trace in traces if trace.is_joined]
    markers = [trace.xy for trace in traces if not trace.is_joined]
    if not lines or not markers:
        return "line" if lines else "scatter"
    on_lines = np.concatenate(lines) @ (1, 1j)
    picks = all(len(xy) == 1 or np.isin(_finite(xy) @ (1, 1j), on_lines).all() for xy in markers)
    return "line" if picks else "scatter"


def _check_categories(ruler: Ruler, positions: Floats) -> None:
    """A line may be dodged as a whole, but it cannot have vertices between categories."""
    positions = positions[np.isfinite(positions)]
    if ruler.categories and not are_whole(positions - positions[:1]):
        raise Inexpressible("a curve between categories")


def _finite(xy: Floats) -> Floats:
    return xy[np.isfinite(xy).all(axis=1)]


def _series(traces: Sequence[Trace], legends: Legends) -> list[_Series]:
    """A line keeps its gaps. Markers with one name are one series, however they were drawn."""
    names = legends.names([Mark(trace.label, look_of(trace.artist)) for trace in traces])
    found: list[_Series] = []
    markers: dict[str, _Series] = {}
    for trace, name in zip(traces, names, strict=True):
        if trace.is_joined:
            found.append(_Series(name, trace.xy))
            continue
        for part in _split(trace, name, legends):
            part.xy = _finite(part.xy)
            if part.name in markers:
                markers[part.name].xy = np.concatenate([markers[part.name].xy, part.xy])
                continue
            found.append(part)
            if part.name:
                markers[part.name] = part
    return found


def _split(trace: Trace, name: str | None, legends: Legends) -> list[_Series]:
    """One series for each hue in a collection that the legend names, and one for the rest."""
    points = trace.artist
    if not isinstance(points, PathCollection) or not legends.capacity:
        return [_Series(name, trace.xy)]

    drawn = np.flatnonzero(np.isfinite(trace.xy).all(axis=1))
    _, firsts, kinds = np.unique(_styles(points)[drawn], return_index=True, return_inverse=True)
    if len(firsts) < 2:
        return [_Series(name, trace.xy)]

    names: list[str | None] = [None]
    if len(firsts) <= legends.capacity + _MOST_UNNAMED_HUES:
        names = legends.names([Mark(trace.label, look_of_point(points, i)) for i in drawn[firsts]])
    named = {each for each in names if each}
    if None in names:
        whole = legends.name_of_whole(Mark(trace.label, look_of(points)))
        # Keys that are numbers are samples of a scale, which some points match by chance.
        if whole or not any(map(str.isalpha, "".join(named))):
            return [_Series(whole, trace.xy)]

    name_of_point = np.array([each or "" for each in names])[kinds]
    in_order = legends.in_order(named) + [""] * (None in names)
    return [_Series(each or None, trace.xy[drawn[name_of_point == each]]) for each in in_order]


def _styles(points: PathCollection) -> Floats:
    """For each point, a number that stands for its colour and its marker."""
    count = len(np.asarray(points.get_offsets()))
    colours = np.asarray(points.get_facecolor(), float)
    if not colours.size:
        colours = np.asarray(points.get_edgecolor(), float)
    paints = np.rint(colours.reshape(-1, 4)[:, :3] * 255) @ (1, 1 << 8, 1 << 16)

    outlines: dict[bytes, int] = {}
    markers = [
        outlines.setdefault(vertices(p).tobytes(), len(outlines)) for p in points.get_paths()
    ]
    return np.resize(paints, count) + np.resize(markers, count) * float(1 << 24)
