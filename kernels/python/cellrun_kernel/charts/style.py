"""How a mark looks. A legend keeps no link to what it names, so this is what joins the two."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection
from matplotlib.colors import to_hex, to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch
from matplotlib.path import Path


class Look(NamedTuple):
    """None stands for a trait that the mark does not have."""

    colour: str | None = None
    marker: bytes | None = None
    dashes: str | None = None
    width: float | None = None
    hatch: str | None = None
    opacity: float | None = None


def has_stroke(line: Line2D) -> bool:
    return line.get_linestyle() != "None" and line.get_linewidth() > 0


def has_markers(line: Line2D) -> bool:
    return str(line.get_marker()).strip().lower() not in ("", "none") and line.get_markersize() > 0


def is_transparent(artist: Artist) -> bool:
    """Whether it leaves no paint, such as a bar that is there only to lift another."""
    if isinstance(artist, Line2D):
        paints = [artist.get_color()] if has_stroke(artist) else []
        if has_markers(artist):
            paints += [artist.get_markerfacecolor(), artist.get_markeredgecolor()]
        return artist.get_alpha() == 0 or _colour(*paints) is None
    if isinstance(artist, Patch):
        return _colour(artist.get_facecolor()) is None and not _has_lines(artist)
    if isinstance(artist, Collection) and artist.get_array() is None and not artist.get_hatch():
        colours = (artist.get_facecolor(), artist.get_edgecolor())
        return not any(np.reshape(each, (-1, 4))[:, 3].any() for each in colours)
    return False


def blends_in(patch: Patch, axes: Axes) -> bool:
    """Whether it has only the colour of the background."""
    paints = {_colour(patch.get_facecolor()), _colour(patch.get_edgecolor())} - {None}
    return not patch.get_hatch() and paints == {_colour(axes.get_facecolor())}


def _has_lines(patch: Patch) -> bool:
    is_edged = patch.get_linewidth() > 0 and _colour(patch.get_edgecolor()) is not None
    return is_edged or (bool(patch.get_hatch()) and patch.get_alpha() != 0)


def look_of(artist: Artist | None) -> Look:
    if isinstance(artist, Line2D):
        return _look_of_line(artist)
    if isinstance(artist, Patch):
        face = to_rgba(artist.get_facecolor())
        colour = _colour(face, artist.get_edgecolor())
        return Look(colour, hatch=artist.get_hatch() or "", opacity=face[3])
    if isinstance(artist, PathCollection):
        return look_of_point(artist, 0)
    if isinstance(artist, Collection):  # the key of an error bar
        return Look(_colour(*artist.get_edgecolor()[:1]))
    return Look()


def look_of_point(points: PathCollection, index: int) -> Look:
    paints = (points.get_facecolor(), points.get_edgecolor())
    colour = _colour(*(each[index % len(each)] for each in paints if len(each)))
    paths = points.get_paths()
    return Look(colour, marker=_outline(paths[index % len(paths)]))


def _look_of_line(line: Line2D) -> Look:
    marker = None
    if has_markers(line):
        style = MarkerStyle(line.get_marker())
        marker = _outline(style.get_path().transformed(style.get_transform()))
    if has_stroke(line):
        # get_linestyle() calls every custom pattern "--".
        dashes = repr(getattr(line, "_unscaled_dash_pattern", line.get_linestyle()))
        return Look(_colour(line.get_color()), marker, dashes, line.get_linewidth())
    if marker is None:
        return Look()
    return Look(_colour(line.get_markerfacecolor(), line.get_markeredgecolor()), marker)


def _colour(*paints: Any) -> str | None:
    """The first that is not transparent."""
    return next((to_hex(paint) for paint in paints if to_rgba(paint)[3] > 0), None)


def _outline(path: Path) -> bytes:
    return np.asarray(path.vertices, float).round(6).tobytes()
