"""Describes the appearance of an artist: its colour, marker, dashes and so on.

A legend keeps no link to the artists that it names, so `legends` matches the two by comparing their
styles. `classify` also uses this module to find artists that cannot be seen.
"""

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


class Style(NamedTuple):
    """The appearance of an artist. An attribute that the artist does not have is None."""

    colour: str | None = None
    marker: bytes | None = None
    dashes: str | None = None
    width: float | None = None
    hatch: str | None = None
    opacity: float | None = None


def has_stroke(line: Line2D) -> bool:
    """Returns whether the line's points are joined by a visible stroke."""
    return line.get_linestyle() != "None" and line.get_linewidth() > 0


def has_markers(line: Line2D) -> bool:
    return str(line.get_marker()).strip().lower() not in ("", "none") and line.get_markersize() > 0


def is_transparent(artist: Artist) -> bool:
    """Returns whether the artist paints nothing, like a bar that only lifts another bar."""
    if isinstance(artist, Line2D):
        colours = [artist.get_color()] if has_stroke(artist) else []
        if has_markers(artist):
            colours += [artist.get_markerfacecolor(), artist.get_markeredgecolor()]
        return artist.get_alpha() == 0 or _colour(*colours) is None
    if isinstance(artist, Patch):
        return _colour(artist.get_facecolor()) is None and not _has_lines(artist)
    if isinstance(artist, Collection) and artist.get_array() is None and not artist.get_hatch():
        rgba_arrays = (artist.get_facecolor(), artist.get_edgecolor())
        return not any(np.reshape(each, (-1, 4))[:, 3].any() for each in rgba_arrays)
    return False


def matches_background(patch: Patch, axes: Axes) -> bool:
    """Returns whether the patch is painted only in the background colour of the axes."""
    colours = {_colour(patch.get_facecolor()), _colour(patch.get_edgecolor())} - {None}
    return not patch.get_hatch() and colours == {_colour(axes.get_facecolor())}


def _has_lines(patch: Patch) -> bool:
    """Returns whether the patch has a visible edge or hatching."""
    is_edged = patch.get_linewidth() > 0 and _colour(patch.get_edgecolor()) is not None
    return is_edged or (bool(patch.get_hatch()) and patch.get_alpha() != 0)


def style_of(artist: Artist | None) -> Style:
    """Returns the style of an artist. For a collection of markers, that is its first marker's."""
    if isinstance(artist, Line2D):
        return _style_of_line(artist)
    if isinstance(artist, Patch):
        face = to_rgba(artist.get_facecolor())
        colour = _colour(face, artist.get_edgecolor())
        return Style(colour, hatch=artist.get_hatch() or "", opacity=face[3])
    if isinstance(artist, PathCollection):
        return style_of_point(artist, 0)
    # This is the legend handle of an error bar.
    if isinstance(artist, Collection):
        return Style(_colour(*artist.get_edgecolor()[:1]))
    return Style()


def style_of_point(points: PathCollection, index: int) -> Style:
    """Returns the style of one marker in a collection."""
    colours = (points.get_facecolor(), points.get_edgecolor())
    colour = _colour(*(each[index % len(each)] for each in colours if len(each)))
    paths = points.get_paths()
    return Style(colour, marker=_outline(paths[index % len(paths)]))


def _style_of_line(line: Line2D) -> Style:
    marker = None
    if has_markers(line):
        style = MarkerStyle(line.get_marker())
        marker = _outline(style.get_path().transformed(style.get_transform()))
    if has_stroke(line):
        # Prefer the private dash pattern, because get_linestyle() returns "--" for every custom
        # pattern.
        dashes = repr(getattr(line, "_unscaled_dash_pattern", line.get_linestyle()))
        return Style(_colour(line.get_color()), marker, dashes, line.get_linewidth())
    if marker is None:
        return Style()
    return Style(_colour(line.get_markerfacecolor(), line.get_markeredgecolor()), marker)


def _colour(*colours: Any) -> str | None:
    """Returns the first of the colours that is not transparent, in hex, or None if all are."""
    return next((to_hex(paint) for paint in colours if to_rgba(paint)[3] > 0), None)


def _outline(path: Path) -> bytes:
    """Returns a marker's shape as bytes that can be compared and hashed."""
    return np.asarray(path.vertices, float).round(6).tobytes()
