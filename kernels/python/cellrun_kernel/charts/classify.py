"""Sorts the artists of one axes into bars, boxes, pie wedges, and lines or markers.

Decoration, such as error bars and reference lines, is left out. `figures` calls `classify_artists`,
and passes each kind of data to the module that builds its chart.
"""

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
from cellrun_kernel.charts.boxes import Box, find_boxes
from cellrun_kernel.charts.common import UnsupportedChart
from cellrun_kernel.charts.geometry import (
    fills_under,
    is_area_series,
    is_rectilinear,
    is_unsupported_data,
    vertices,
)
from cellrun_kernel.charts.legends import is_proxy, visible_label
from cellrun_kernel.charts.points import Trace
from cellrun_kernel.charts.style import has_markers, is_transparent, matches_background

# seaborn draws an error bar with caps as three segments, with gaps between them.
_CAPPED_ERROR_BAR_VERTICES = 8


@dataclass
class PlotContents:
    """The data on one axes, by kind."""

    bars: list[BarSet]
    boxes: list[Box]
    wedges: list[Wedge]
    traces: list[Trace]


def plotted_on(axes: Axes) -> list[Artist]:
    """Returns the artists that the user has added to the axes, in the order of adding."""
    plotted = {*axes.artists, *axes.collections, *axes.images, *axes.lines, *axes.patches}
    plotted |= {*axes.tables, *axes.texts}
    return [each for each in axes.get_children() if each in plotted]


def is_shown(artist: Artist) -> bool:
    """Returns whether the artist draws anything visible. A legend does not count."""
    if not artist.get_visible() or is_proxy(artist) or isinstance(artist, Legend):
        return False
    if is_transparent(artist):
        return False
    if isinstance(artist, PathCollection):
        return np.size(artist.get_offsets()) > 0
    if isinstance(artist, Collection) and artist.get_array() is None:
        return len(artist.get_paths()) > 0
    return not isinstance(artist, Text) or artist.get_text() != ""


def classify_artists(axes: Axes) -> PlotContents:
    """Returns the data on the axes. Raises UnsupportedChart if the format cannot describe it."""
    if axes.name != "rectilinear":
        raise UnsupportedChart("polar, 3D or a map")

    decorations, labels = _unpack_containers(axes)
    boxes, artists = find_boxes([each for each in plotted_on(axes) if each not in decorations])
    artists = list(filter(is_shown, artists))

    lines = [artist for artist in artists if isinstance(artist, Line2D)]
    if any(
        is_unsupported_data(a, axes, lines) for a in artists if not isinstance(a, PathCollection)
    ):
        raise UnsupportedChart("data of another kind")

    bars = bar_sets(axes)
    is_histogram = bars and not any(each.is_from_bar_call for each in bars)
    if not is_histogram and any(is_area_series(artist, lines) for artist in artists):
        raise UnsupportedChart("an area that no line gives the values of")

    borrowed_labels = _labels_of_areas(artists) | labels
    traces = [
        Trace(artist, borrowed_labels.get(artist) or str(artist.get_label()))
        for artist in artists
        if isinstance(artist, Line2D | PathCollection) and _is_placed_by_data(artist, axes)
    ]
    if bars or boxes:
        traces = [
            trace for trace in traces if not _is_annotation(trace, trace.artist in labels, bars)
        ]
    else:
        traces = [trace for trace in traces if not _is_error_bar(trace, axes)] or traces
        if len(traces) > 1 and hasattr(axes, "_stacker_pos_prior"):
            raise UnsupportedChart("lines that pandas has stacked, which show running totals")

    # pie() turns off the frame of the axes and does not clip its wedges. Any other wedge is only a
    # shape.
    wedges = [artist for artist in artists if isinstance(artist, Wedge)]
    wedges = [wedge for wedge in wedges if not (axes.get_frame_on() and wedge.get_clip_on())]
    return PlotContents(bars, boxes, wedges, traces)


def _unpack_containers(axes: Axes) -> tuple[set[Artist], dict[Artist, str]]:
    """Takes apart the containers of error bars and stem plots.

    Returns the artists that are only decoration, and the container's label for each artist that
    holds the data.
    """
    decorations: set[Artist] = set()
    labels: dict[Artist, str] = {}
    for container in axes.containers:
        if isinstance(container, ErrorbarContainer | StemContainer):
            data = container[0]
            decorations |= {part for part in container.get_children() if part is not data}
            labels[data] = visible_label(str(container.get_label())) or ""
    return decorations, labels


def _labels_of_areas(artists: Sequence[Artist]) -> dict[Artist, str]:
    """Returns the label for each unlabelled line that is followed by a labelled fill under it.

    pandas draws an area plot in that way.
    """
    return {
        line: str(fill.get_label())
        for line, fill in pairwise(artists)
        if isinstance(line, Line2D) and not visible_label(str(line.get_label()))
        if isinstance(fill, Collection)
        and visible_label(str(fill.get_label()))
        and fills_under(fill, line)
    }


def bar_sets(axes: Axes) -> list[BarSet]:
    """Returns the visible bars of the axes, with one set for each plotting call."""
    shown = set(filter(is_shown, axes.patches))
    sets = []
    for container in axes.containers:
        if not isinstance(container, BarContainer):
            continue
        bars = [bar for bar in container.patches if bar in shown]
        if bars:
            if all(matches_background(bar, axes) for bar in bars):
                raise UnsupportedChart("bars that may be there only to lift others")
            is_horizontal = container.orientation == "horizontal"
            sets.append(BarSet(bars, str(container.get_label()), is_horizontal))
    return sets


def _is_placed_by_data(artist: Line2D | PathCollection, axes: Axes) -> bool:
    """Returns whether the artist is in data coordinates, unlike an axhline() or an axline()."""
    transform = (
        artist.get_transform() if isinstance(artist, Line2D) else artist.get_offset_transform()
    )
    return transform is axes.transData


def _is_annotation(trace: Trace, has_errors: bool, bars: Sequence[BarSet]) -> bool:
    """Returns whether a trace beside bars or boxes is an error bar, a level line or a bracket."""
    if not trace.is_joined:
        xy = trace.xy[np.isfinite(trace.xy).all(axis=1)]
        return has_errors and bool(
            np.any([each.are_on_bar_ends(xy) for each in bars], axis=0).all()
        )
    is_bare_line = isinstance(trace.artist, Line2D) and not has_markers(trace.artist)
    return is_bare_line and is_rectilinear(trace.xy)


def _is_error_bar(trace: Trace, axes: Axes) -> bool:
    """Returns whether a trace beside other traces is one of seaborn's bare error bars."""
    line = trace.artist
    if not isinstance(line, Line2D) or has_markers(line) or visible_label(trace.label):
        return False
    xy = vertices(line)
    if len(xy) == _CAPPED_ERROR_BAR_VERTICES:
        return bool(np.isnan(xy[[2, 5]]).any(axis=1).all()) and is_rectilinear(xy)
    fixed = 1 if categories_of(axes.yaxis) and not categories_of(axes.xaxis) else 0
    return len(xy) == 2 and bool(xy[0, fixed] == xy[1, fixed])
