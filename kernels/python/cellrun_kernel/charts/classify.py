"""Sorts the artists of one axes into the kinds of data, and leaves out what is not data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer, StemContainer
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Wedge
from matplotlib.text import Text

from cellrun_kernel.charts.axis import categories_of
from cellrun_kernel.charts.bars import BarSet
from cellrun_kernel.charts.boxes import Box, take_boxes
from cellrun_kernel.charts.common import Inexpressible
from cellrun_kernel.charts.geometry import (
    fills_under,
    is_area_series,
    is_foreign,
    is_rectilinear,
    vertices,
)
from cellrun_kernel.charts.legends import is_proxy, public
from cellrun_kernel.charts.points import Trace
from cellrun_kernel.charts.style import blends_in, has_markers, is_transparent

# seaborn draws an error bar with caps as three segments, with gaps between them.
_CAPPED_ERROR_BAR_VERTICES = 8


@dataclass
class Drawing:
    bars: list[BarSet]
    boxes: list[Box]
    wedges: list[Wedge]
    traces: list[Trace]


def plotted_on(axes: Axes) -> list[Artist]:
    """What the user has put on the axes, in that order."""
    users = {*axes.artists, *axes.collections, *axes.images, *axes.lines, *axes.patches}
    users |= {*axes.tables, *axes.texts}
    return [each for each in axes.get_children() if each in users]


def shows(artist: Artist) -> bool:
    if not artist.get_visible() or is_proxy(artist) or isinstance(artist, Legend):
        return False
    if is_transparent(artist):
        return False
    if isinstance(artist, PathCollection):
        return np.size(artist.get_offsets()) > 0
    if isinstance(artist, Collection) and artist.get_array() is None:
        return len(artist.get_paths()) > 0
    return not isinstance(artist, Text) or artist.get_text() != ""


def survey(axes: Axes) -> Drawing:
    if axes.name != "rectilinear":
        raise Inexpressible("polar, 3D or a map")

    trimmings, labels = _open_containers(axes)
    boxes, artists = take_boxes([each for each in plotted_on(axes) if each not in trimmings])
    artists = list(filter(shows, artists))

    lines = [artist for artist in artists if isinstance(artist, Line2D)]
    if any(is_foreign(a, axes, lines) for a in artists if not isinstance(a, PathCollection)):
        raise Inexpressible("data of another kind")

    bars = bar_sets(axes)
    is_histogram = bars and not any(each.is_plain for each in bars)
    if not is_histogram and any(is_area_series(artist, lines) for artist in artists):
        raise Inexpressible("an area that no line gives the values of")

    lent = _labels_of_areas(artists) | labels
    traces = [
        Trace(artist, lent.get(artist) or str(artist.get_label()))
        for artist in artists
        if isinstance(artist, Line2D | PathCollection) and _is_placed_by_data(artist, axes)
    ]
    if bars or boxes:
        traces = [trace for trace in traces if not _annotates(trace, trace.artist in labels, bars)]
    else:
        traces = [trace for trace in traces if not _is_error_bar(trace, axes)] or traces
        if len(traces) > 1 and hasattr(axes, "_stacker_pos_prior"):
            raise Inexpressible("lines that pandas has stacked, which show running totals")

    # pie() neither frames nor clips its wedges. Any others are mere shapes.
    wedges = [artist for artist in artists if isinstance(artist, Wedge)]
    wedges = [wedge for wedge in wedges if not (axes.get_frame_on() and wedge.get_clip_on())]
    return Drawing(bars, boxes, wedges, traces)


def _open_containers(axes: Axes) -> tuple[set[Artist], dict[Artist, str]]:
    """Of error bars and stems: the parts that are not data, and labels for the parts that are."""
    trimmings: set[Artist] = set()
    labels: dict[Artist, str] = {}
    for container in axes.containers:
        if isinstance(container, ErrorbarContainer | StemContainer):
            data = container[0]
            trimmings |= {part for part in container.get_children() if part is not data}
            labels[data] = public(str(container.get_label())) or ""
    return trimmings, labels


def _labels_of_areas(artists: Sequence[Artist]) -> dict[Artist, str]:
    """pandas draws an area as a line and then a fill, and gives the label to the fill."""
    return {
        line: str(fill.get_label())
        for line, fill in pairwise(artists)
        if isinstance(line, Line2D) and not public(str(line.get_label()))
        if isinstance(fill, Collection)
        and public(str(fill.get_label()))
        and fills_under(fill, line)
    }


def bar_sets(axes: Axes) -> list[BarSet]:
    shown = set(filter(shows, axes.patches))
    sets = []
    for container in axes.containers:
        if not isinstance(container, BarContainer):
            continue
        if bars := [bar for bar in container.patches if bar in shown]:
            if all(blends_in(bar, axes) for bar in bars):
                raise Inexpressible("bars that may be there only to lift others")
            is_horizontal = container.orientation == "horizontal"
            sets.append(BarSet(bars, str(container.get_label()), is_horizontal))
    return sets


def _is_placed_by_data(artist: Line2D | PathCollection, axes: Axes) -> bool:
    """As against axhline(), axvline() and axline(), or anything placed by the frame."""
    placing = (
        artist.get_transform() if isinstance(artist, Line2D) else artist.get_offset_transform()
    )
    return placing is axes.transData


def _annotates(trace: Trace, has_errors: bool, bars: Sequence[BarSet]) -> bool:
    """Whether, beside bars or boxes, it is an error bar, a level or a bracket."""
    if not trace.is_joined:
        xy = trace.xy[np.isfinite(trace.xy).all(axis=1)]
        return has_errors and bool(np.any([each.are_tips(xy) for each in bars], axis=0).all())
    is_plain = isinstance(trace.artist, Line2D) and not has_markers(trace.artist)
    return is_plain and is_rectilinear(trace.xy)


def _is_error_bar(trace: Trace, axes: Axes) -> bool:
    """Whether, beside points, it is one of the bare lines that seaborn draws for an interval."""
    line = trace.artist
    if not isinstance(line, Line2D) or has_markers(line) or public(trace.label):
        return False
    xy = vertices(line)
    if len(xy) == _CAPPED_ERROR_BAR_VERTICES:
        return bool(np.isnan(xy[[2, 5]]).any(axis=1).all()) and is_rectilinear(xy)
    fixed = 1 if categories_of(axes.yaxis) and not categories_of(axes.xaxis) else 0
    return len(xy) == 2 and bool(xy[0, fixed] == xy[1, fixed])
