"""Decides from an artist's shape whether it is decoration, or data that the format cannot hold.

`classify` leaves decoration, such as a confidence band, out of the chart. Unsupported data, such as
a violin, makes the whole chart `unknown`.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib import collections
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection, EventCollection, LineCollection, PolyCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, StepPatch
from matplotlib.path import Path

from cellrun_kernel.charts.axis import categories_of
from cellrun_kernel.charts.common import Floats
from cellrun_kernel.charts.legends import visible_label

# The class of what fill_between() draws. It has had a class of its own since matplotlib 3.10.
_FILL = getattr(collections, "FillBetweenPolyCollection", PolyCollection)
_MIN_VIOLIN_SAMPLES = 50
# How far two samplings of one curve may differ, as a fraction of the curve's height.
_SAMPLING_ERROR = 0.05


def vertices(shape: Line2D | Path) -> Floats:
    """Returns the vertices of a line or a path, as rows of x and y."""
    return np.asarray(shape.get_xydata() if isinstance(shape, Line2D) else shape.vertices, float)


def is_rectilinear(xy: Floats) -> bool:
    """Returns whether every segment is parallel to an axis. Segments with a NaN end are ignored."""
    return not np.any(np.all(np.abs(np.diff(xy, axis=0)) > 0, axis=1))


def fills_under(fill: Collection, line: Line2D) -> bool:
    """Returns whether `fill` is the area between the line and zero."""
    if type(fill) is not _FILL:
        return False
    heights = np.concatenate([vertices(path)[:, 1] for path in fill.get_paths()])
    return np.array_equal(np.unique(heights), np.union1d(vertices(line)[:, 1], [0]))


def is_unsupported_data(artist: Artist, axes: Axes, lines: Sequence[Line2D]) -> bool:
    """Returns whether the artist is data that no chart type holds, so that omitting it misleads."""
    if isinstance(artist, AxesImage | StepPatch | EventCollection):
        return True
    if isinstance(artist, Polygon):
        return _is_staircase(np.asarray(artist.get_xy(), float))
    if not isinstance(artist, Collection):
        return False
    # The collection's colours encode data, as in a heat map.
    if artist.get_array() is not None:
        return True
    # Error bars, reference lines and rugs are rectilinear, and are only decoration.
    if isinstance(artist, LineCollection):
        return not all(is_rectilinear(vertices(path)) for path in artist.get_paths())
    if type(artist) is _FILL:
        return not all(_is_band(vertices(path), axes, lines) for path in artist.get_paths())
    return True


def is_area_series(artist: Artist, lines: Sequence[Line2D]) -> bool:
    """Returns whether the artist is a fill that is itself data, not a band or mere shading."""
    if not isinstance(artist, Collection) or type(artist) is not _FILL:
        return False
    # stackplot() and kdeplot() set sticky edges on their fills.
    if artist.sticky_edges.x or artist.sticky_edges.y:
        return not any(fills_under(artist, line) for line in lines)
    if not visible_label(str(artist.get_label())):
        return False
    return any(_is_lone_area(*_sides(vertices(path)), lines) for path in artist.get_paths())


def _is_lone_area(out: Floats, back: Floats, lines: Sequence[Line2D]) -> bool:
    """Returns whether a fill lies between a constant level and a curve, with no line on or in it.

    `out` and `back` are the two sides of the fill, from `_sides`.
    """
    if len(out) < 2 or not np.array_equal(out[:, 0], back[:, 0]):
        return False
    level, curve = sorted((out[:, 1], back[:, 1]), key=np.ptp)
    if np.ptp(level) > 0 or np.ptp(curve) == 0:
        return False
    slack = _SAMPLING_ERROR * np.abs(curve - level).max()
    low, high = np.minimum(level, curve) - slack, np.maximum(level, curve) + slack
    for xy in map(vertices, lines):
        heights = np.interp(out[:, 0], *xy[np.argsort(xy[:, 0])].T)
        if not np.any((heights < low) | (heights > high)):
            return False
    return True


def _sides(xy: Floats) -> tuple[Floats, Floats]:
    """Returns the two curves that bound a fill, both in the same direction.

    The outline of a fill runs out along one curve and back along the other, with one extra vertex
    between them.
    """
    count = max((len(xy) - 3) // 2, 0)
    return xy[1 : count + 1], xy[count + 2 : -1][::-1]


def _is_staircase(xy: Floats) -> bool:
    """Returns whether the outline is a series of steps, like a histogram drawn as one shape."""
    return min(len(np.unique(column)) for column in xy.T) > 2 and is_rectilinear(xy)


def _is_band(xy: Floats, axes: Axes, lines: Sequence[Line2D]) -> bool:
    """Returns whether a fill is a band, and not a violin or a histogram, which are fills too."""
    out, back = _sides(xy)
    count = len(out)
    if count < 1 or out.shape != back.shape:
        return False
    along = 0 if np.array_equal(out[:, 0], back[:, 0]) else 1
    across = 1 - along

    if _is_staircase(xy):
        return any(line.get_drawstyle() != "default" for line in lines)
    if count < _MIN_VIOLIN_SAMPLES or np.ptp(out[:, across] - back[:, across]) == 0:
        return True
    if any(np.array_equal(vertices(line)[:, along], out[:, along]) for line in lines):
        return True
    is_mirrored = np.ptp(out[:, across] + back[:, across]) < 1e-9 * np.ptp(xy[:, across])
    return not (is_mirrored or categories_of((axes.xaxis, axes.yaxis)[across]))
