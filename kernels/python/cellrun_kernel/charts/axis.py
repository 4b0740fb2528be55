"""Reads one axis of a chart: its label, its ticks, and the value that each position stands for.

A position is a number in matplotlib's data coordinates. Depending on the axis, it stands for
itself, for a date or for a category.
"""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axis import Axis
from matplotlib.category import UnitData
from matplotlib.ticker import FixedFormatter, FuncFormatter

from cellrun_kernel.charts.common import (
    Fields,
    Floats,
    UnsupportedChart,
    format_number,
    strip_math_markup,
)
from cellrun_kernel.charts.dates import date_converter_of

# Matches a unit in an axis label: text in parentheses after a space, or in square brackets.
_UNIT = re.compile(r"\s\(((?:[^()]|\([^()]*\))+)\)|\[([^\[\]]+)\]")


def categories_of(axis: Axis) -> list[str]:
    """Returns the axis's categories, at positions 0, 1 and so on, or [] if it has no strings."""
    return list(map(str, vars(axis.units)["_mapping"])) if isinstance(axis.units, UnitData) else []


class ChartAxis:
    """Wraps a matplotlib Axis. `subplot.Subplot` creates one for x and one for y."""

    def __init__(self, axis: Axis, label: str) -> None:
        self._axis = axis
        self._label = label
        self.date_converter = date_converter_of(axis)
        self.categories = categories_of(axis)

    @property
    def scale(self) -> str:
        """Returns "categorical", "datetime", or matplotlib's name for the scale, such as "log"."""
        if self.categories:
            return "categorical"
        return "datetime" if self.date_converter else self._axis.get_scale()

    @cached_property
    def names(self) -> dict[float, str]:
        """Returns the text at each named position: the categories, and ticks with custom labels."""
        names = {float(position): name for position, name in enumerate(self.categories)}
        if isinstance(self._axis.get_major_formatter(), FixedFormatter | FuncFormatter):
            names |= {position: text for position, text in self._ticks if text}
        return names

    def detect_string_index(self, positions: Floats, *, has_bars: bool) -> None:
        """Makes the axis categorical if the positions are row numbers that each have a named tick.

        That is how pandas plots an index of strings. To rule out ordinary numeric data, the axis
        must also have bars on it, or blank ticks where there is no row.
        """
        if self.scale != "linear" or not (has_bars or any(not text for _, text in self._ticks)):
            return
        rows = np.unique(positions)
        if np.array_equal(rows, np.arange(len(rows))) and self.names.keys() >= set(rows):
            self.categories = [self.names[row] for row in rows]

    def label_fields(self, prefix: str) -> Fields:
        """Returns the chart's label and unit fields for this axis. `prefix` is "x" or "y"."""
        units = ["".join(groups) for groups in _UNIT.findall(self._label)]
        return {
            f"{prefix}_label": self._label or None,
            f"{prefix}_unit": units[-1] if units else None,
        }

    def tick_fields(self, prefix: str) -> Fields:
        """Returns the chart's fields for the scale and for the major ticks that are in view."""
        low, high = sorted(self._axis.get_view_interval())
        slack = 1e-10 * (min(abs(low), abs(high)) if "log" in self.scale else high - low)
        shown = [tick for tick in self._ticks if low - slack <= tick[0] <= high + slack]
        positions = np.array([position for position, _ in shown], dtype=float)
        return {
            f"{prefix}_ticks": positions.tolist() if self.categories else self.values(positions),
            f"{prefix}_tick_labels": [text for _, text in shown],
            f"{prefix}_scale": self.scale,
        }

    def values(self, positions: Floats) -> Sequence[float | str | None]:
        """Returns the number, date or category that each position stands for.

        A point that is jittered or dodged gets the nearest category. Raises UnsupportedChart for a
        point beyond the categories.
        """
        if not self.categories:
            return self.date_converter.iso(positions) if self.date_converter else positions.tolist()
        known = np.isfinite(positions)
        indices = np.rint(positions[known]).astype(int)
        if np.any((indices < 0) | (indices >= len(self.categories))):
            raise UnsupportedChart("a point beyond the categories")
        values = np.full(len(positions), None, dtype=object)
        values[known] = np.array(self.categories, dtype=object)[indices]
        return values.tolist()

    def labels(self, positions: Floats, noise: Floats) -> list[str]:
        """Formats positions as dates, or as numbers rounded to within each one's `noise`."""
        if self.date_converter:
            return self.date_converter.labels(positions)
        return list(map(format_number, positions.tolist(), noise.tolist()))

    def formatter_label(self, position: float) -> str:
        """Returns the label that a tick at this position would have, or "" if that is not known.

        A FuncFormatter still knows the labels of ticks that were dropped to save space.
        """
        formatter = self._axis.get_major_formatter()
        if isinstance(formatter, FuncFormatter):
            # The formatter is the user's function, and may fail for a position that has no tick.
            with contextlib.suppress(Exception):
                return str(formatter(position))
        return ""

    def nearest_named_positions(self, positions: Floats) -> Floats:
        """Returns the key of `names` nearest to each position, or infinity if there is none."""
        named = np.array(sorted(self.names) or [np.inf])
        return named[np.searchsorted((named[:-1] + named[1:]) / 2, positions)]

    @cached_property
    def _ticks(self) -> list[tuple[float, str]]:
        """Returns the position and the text of each major tick."""
        # Ask the formatter for the texts, because a shared or hidden axis has no tick labels of its
        # own.
        positions = [float(position) for position in self._axis.get_majorticklocs()]
        texts = self._axis.get_major_formatter().format_ticks(positions)
        return [
            (at, strip_math_markup(str(text))) for at, text in zip(positions, texts, strict=True)
        ]
