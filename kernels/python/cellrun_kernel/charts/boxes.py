"""Box plots. matplotlib keeps no record of them, so they are known by the order of their parts:

box?  whisker whisker  (cap cap)?  median  mean?  outliers?
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch

from cellrun_kernel.charts.axis import Ruler
from cellrun_kernel.charts.common import Fields, denoised
from cellrun_kernel.charts.geometry import vertices
from cellrun_kernel.charts.legends import Mark
from cellrun_kernel.charts.style import Look, has_stroke, look_of
from cellrun_kernel.charts.subplot import Panel

_UNLISTED = "_nolegend_"  # the label of outliers, but not of means
_OUTLINE_VERTICES = (5, 11)  # plain, and notched
_MOST_LINES = 8


@dataclass
class Box:
    position: float
    is_horizontal: bool
    whiskers: tuple[float, float]
    quartiles: tuple[float, float, float]
    outliers: list[float]
    mark: Mark


def take_boxes(artists: Sequence[Artist]) -> tuple[list[Box], list[Artist]]:
    """The boxes, and the artists that are no part of one."""
    boxes: list[Box] = []
    rest: list[Artist] = []
    index = 0
    while index < len(artists):
        parsed = _parse(artists[index : index + _MOST_LINES])
        if parsed is None:
            rest.append(artists[index])
            index += 1
            continue
        box, length = parsed
        if rest and rest[-1] is artists[index - 1] and _is_outline(rest[-1]):
            # seaborn's key for a box is a patch, even if the box is a line.
            outline = rest.pop()
            box.mark = Mark(str(outline.get_label()), Look(look_of(outline).colour, hatch=""))
        if not np.isnan(box.quartiles).any():  # no data, so nothing is drawn
            boxes.append(box)
        index += length
    return boxes, rest


def _is_outline(artist: Artist) -> bool:
    if isinstance(artist, Line2D):
        return len(vertices(artist)) in _OUTLINE_VERTICES
    return isinstance(artist, PathPatch)


def _parse(artists: Sequence[Artist]) -> tuple[Box, int] | None:
    """The box whose whiskers the artists start with, and how many of them belong to it."""
    leading = takewhile(lambda artist: isinstance(artist, Line2D), artists)
    lines = [artist for artist in leading if isinstance(artist, Line2D)]
    if len(lines) < 3 or lines[0].get_label() != lines[1].get_label():  # only whiskers share one
        return None
    return _parse_along(lines, 0) or _parse_along(lines, 1)


def _parse_along(lines: Sequence[Line2D], along: int) -> tuple[Box, int] | None:
    """`along` is the index of the coordinate that tells the box's position."""
    places = [vertices(line)[:, along] for line in lines]
    values = [vertices(line)[:, 1 - along].tolist() for line in lines]
    if len(places[0]) != 2 or len(places[1]) != 2 or np.ptp([*places[0], *places[1]]) != 0:
        return None
    position = float(places[0][0])

    def crosses(i: int) -> bool:
        is_level = len(values[i]) == 2 and not abs(values[i][0] - values[i][1]) > 0
        return is_level and bool(places[i].min() < position < places[i].max())

    def dots(i: int) -> bool:
        return not has_stroke(lines[i]) and bool(np.all(places[i] == position))

    crossbars = list(takewhile(crosses, range(2, len(lines))))
    if not crossbars:
        return None
    median = crossbars[2 if len(crossbars) > 2 else 0]
    markers = list(takewhile(dots, range(crossbars[-1] + 1, len(lines))))
    outliers = [value for i in markers if lines[i].get_label() == _UNLISTED for value in values[i]]

    (first, low), (third, high) = values[:2]
    quartiles = (first, values[median][0], third)
    box = Box(position, along == 1, (low, high), quartiles, outliers, Mark("", Look()))
    return box, 2 + len(crossbars) + len(markers)


def read_boxes(panel: Panel, boxes: Sequence[Box]) -> Fields:
    categories, values = panel.oriented({box.is_horizontal for box in boxes})
    labels = _labels(categories, boxes)
    if len(set(labels)) < len(labels) or not all(labels):
        # The format has no group for a box, so its hue joins its label.
        hues = panel.legends.names([box.mark for box in boxes])
        labels = [", ".join(filter(None, pair)) for pair in zip(labels, hues, strict=True)]

    elements = [
        {"label": label or None, **_statistics(box, is_log=values.scale == "log")}
        for label, box in zip(labels, boxes, strict=True)
    ]
    return panel.chart(
        "box_and_whisker", elements, **categories.caption("x"), **values.caption("y")
    )


def _labels(ruler: Ruler, boxes: Sequence[Box]) -> list[str]:
    """A box belongs to the nearest named tick, unless that is a whole step between ticks away."""
    positions = np.array([box.position for box in boxes])
    written = ruler.labels(positions, 1e-12 * np.abs(positions))
    reach = np.diff(sorted(ruler.names)).min() / 2 if len(ruler.names) > 1 else 1
    return [
        ruler.names[tick] if abs(tick - position) < reach else text
        for position, tick, text in zip(
            positions, ruler.nearest_names(positions), written, strict=True
        )
    ]


def _statistics(box: Box, *, is_log: bool) -> Fields:
    def observed(value: float) -> float:
        # On a log scale, seaborn has taken even these to logarithms and back.
        return denoised(value, 10 * value) if is_log else value

    magnitude = max(map(abs, box.quartiles))
    first, median, third = (denoised(observed(value), magnitude) for value in box.quartiles)
    # A whisker of no length ends at its quartile, noise and all.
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
