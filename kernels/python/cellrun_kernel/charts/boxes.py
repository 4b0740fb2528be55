"""Finds box plots among the artists of an axes, and builds charts of the type `box_and_whisker`.

matplotlib keeps no record of a box plot, so a box is recognized by the order in which its parts
were added. A question mark stands for an optional part:

    outline?  whisker whisker  (cap cap)?  median  mean?  outliers?
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch

from cellrun_kernel.charts.axis import ChartAxis
from cellrun_kernel.charts.common import Fields, remove_float_noise
from cellrun_kernel.charts.geometry import vertices
from cellrun_kernel.charts.legends import LegendItem
from cellrun_kernel.charts.style import Style, has_stroke, style_of
from cellrun_kernel.charts.subplot import Subplot

# matplotlib gives this label to the markers of outliers, but not to the marker of the mean.
_OUTLIER_LABEL = "_nolegend_"
# The number of vertices in the outline of a plain box, and of a notched box.
_OUTLINE_VERTICES = (5, 11)
_MAX_BOX_LINES = 8


@dataclass
class Box:
    """One box. `position` is on the category axis, and the other numbers are on the value axis."""

    position: float
    is_horizontal: bool
    whiskers: tuple[float, float]
    quartiles: tuple[float, float, float]
    outliers: list[float]
    item: LegendItem


def find_boxes(artists: Sequence[Artist]) -> tuple[list[Box], list[Artist]]:
    """Returns the boxes that the artists make up, and the artists that are not part of any box."""
    boxes: list[Box] = []
    rest: list[Artist] = []
    index = 0
    while index < len(artists):
        parsed = _parse(artists[index : index + _MAX_BOX_LINES])
        if parsed is None:
            rest.append(artists[index])
            index += 1
            continue
        box, length = parsed
        if rest and rest[-1] is artists[index - 1] and _is_outline(rest[-1]):
            # Describe the box as a patch, because seaborn's legend handle for a box is a patch even
            # if the box is drawn as a line.
            outline = rest.pop()
            box.item = LegendItem(
                str(outline.get_label()), Style(style_of(outline).colour, hatch="")
            )
        # A box of no data has NaN quartiles, and is not drawn.
        if not np.isnan(box.quartiles).any():
            boxes.append(box)
        index += length
    return boxes, rest


def _is_outline(artist: Artist) -> bool:
    if isinstance(artist, Line2D):
        return len(vertices(artist)) in _OUTLINE_VERTICES
    return isinstance(artist, PathPatch)


def _parse(artists: Sequence[Artist]) -> tuple[Box, int] | None:
    """Parses a box whose whiskers are the first two artists.

    Returns the box and the number of artists that belong to it, or None if the artists do not start
    with a box.
    """
    leading = takewhile(lambda artist: isinstance(artist, Line2D), artists)
    lines = [artist for artist in leading if isinstance(artist, Line2D)]
    # Two whiskers are the only consecutive lines that share a label.
    if len(lines) < 3 or lines[0].get_label() != lines[1].get_label():
        return None
    return _parse_along(lines, 0) or _parse_along(lines, 1)


def _parse_along(lines: Sequence[Line2D], along: int) -> tuple[Box, int] | None:
    """Does the work of `_parse` for one orientation: `along` is 0 if positions are x, 1 if y."""
    places = [vertices(line)[:, along] for line in lines]
    values = [vertices(line)[:, 1 - along].tolist() for line in lines]
    if len(places[0]) != 2 or len(places[1]) != 2 or np.ptp([*places[0], *places[1]]) != 0:
        return None
    position = float(places[0][0])

    def is_crossbar(i: int) -> bool:
        is_level = len(values[i]) == 2 and not abs(values[i][0] - values[i][1]) > 0
        return is_level and bool(places[i].min() < position < places[i].max())

    def is_marker_set(i: int) -> bool:
        return not has_stroke(lines[i]) and bool(np.all(places[i] == position))

    crossbars = list(takewhile(is_crossbar, range(2, len(lines))))
    if not crossbars:
        return None
    median = crossbars[2 if len(crossbars) > 2 else 0]
    markers = list(takewhile(is_marker_set, range(crossbars[-1] + 1, len(lines))))
    outliers = [
        value for i in markers if lines[i].get_label() == _OUTLIER_LABEL for value in values[i]
    ]

    (first, low), (third, high) = values[:2]
    quartiles = (first, values[median][0], third)
    box = Box(position, along == 1, (low, high), quartiles, outliers, LegendItem("", Style()))
    return box, 2 + len(crossbars) + len(markers)


def read_boxes(subplot: Subplot, boxes: Sequence[Box]) -> Fields:
    """Returns the chart, with one element for each box. May raise UnsupportedChart."""
    categories, values = subplot.category_and_value_axes({box.is_horizontal for box in boxes})
    labels = _labels(categories, boxes)
    if len(set(labels)) < len(labels) or not all(labels):
        # The format has no group for a box, so add the name of the box's hue to its label.
        hues = subplot.legends.names([box.item for box in boxes])
        labels = [", ".join(filter(None, pair)) for pair in zip(labels, hues, strict=True)]

    elements = [
        {"label": label or None, **_statistics(box, is_log=values.scale == "log")}
        for label, box in zip(labels, boxes, strict=True)
    ]
    return subplot.chart(
        "box_and_whisker", elements, **categories.label_fields("x"), **values.label_fields("y")
    )


def _labels(axis: ChartAxis, boxes: Sequence[Box]) -> list[str]:
    """Returns a label for each box: the name of the nearest tick, or else the box's position.

    A tick counts only if it is nearer than half of the smallest step between named ticks.
    """
    positions = np.array([box.position for box in boxes])
    written = axis.labels(positions, 1e-12 * np.abs(positions))
    max_distance = np.diff(sorted(axis.names)).min() / 2 if len(axis.names) > 1 else 1
    return [
        axis.names[tick] if abs(tick - position) < max_distance else text
        for position, tick, text in zip(
            positions, axis.nearest_named_positions(positions), written, strict=True
        )
    ]


def _statistics(box: Box, *, is_log: bool) -> Fields:
    """Returns a box's numbers under the format's keys, without floating-point noise."""

    def observed(value: float) -> float:
        # On a log scale, seaborn converts even observed values to logarithms and back, which adds
        # noise.
        return remove_float_noise(value, 10 * value) if is_log else value

    magnitude = max(map(abs, box.quartiles))
    first, median, third = (
        remove_float_noise(observed(value), magnitude) for value in box.quartiles
    )
    # A whisker of zero length ends at its quartile, so it must get the same cleaned value.
    low = first if box.whiskers[0] == box.quartiles[0] else observed(box.whiskers[0])
    high = third if box.whiskers[1] == box.quartiles[2] else observed(box.whiskers[1])
    return {
        "min": low,
        "first_quartile": first,
        "median": median,
        "third_quartile": third,
        "max": high,
        "outliers": list(map(observed, box.outliers)),
    }
