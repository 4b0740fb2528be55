"""One axis of a chart: its label, its ticks, and what a position along it stands for."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axis import Axis
from matplotlib.category import UnitData
from matplotlib.ticker import FixedFormatter, FuncFormatter

from cellrun_kernel.charts.common import Fields, Floats, Inexpressible, numeral, plain
from cellrun_kernel.charts.dates import calendar_of

_UNIT = re.compile(r"\s\(((?:[^()]|\([^()]*\))+)\)|\[([^\[\]]+)\]")


def categories_of(axis: Axis) -> list[str]:
    """In order of position, from 0. Empty unless the axis was given strings."""
    return list(map(str, vars(axis.units)["_mapping"])) if isinstance(axis.units, UnitData) else []


class Ruler:
    def __init__(self, axis: Axis, label: str) -> None:
        self._axis = axis
        self._label = label
        self.calendar = calendar_of(axis)
        self.categories = categories_of(axis)

    @property
    def scale(self) -> str:
        if self.categories:
            return "categorical"
        return "datetime" if self.calendar else self._axis.get_scale()

    @cached_property
    def names(self) -> dict[float, str]:
        """The positions that have words for a label: categories, and ticks labelled by hand."""
        names = {float(position): name for position, name in enumerate(self.categories)}
        if isinstance(self._axis.get_major_formatter(), FixedFormatter | FuncFormatter):
            names |= {position: text for position, text in self._ticks if text}
        return names

    def adopt_index(self, positions: Floats, *, has_bars: bool) -> None:
        """Become categorical if the positions are row numbers, each with a name on its tick.

        That is how pandas plots an index of strings. It is known by the bars on the same axis,
        or by the blank ticks that have no row.
        """
        if self.scale != "linear" or not (has_bars or any(not text for _, text in self._ticks)):
            return
        rows = np.unique(positions)
        if np.array_equal(rows, np.arange(len(rows))) and self.names.keys() >= set(rows):
            self.categories = [self.names[row] for row in rows]

    def caption(self, prefix: str) -> Fields:
        units = ["".join(groups) for groups in _UNIT.findall(self._label)]
        return {
            f"{prefix}_label": self._label or None,
            f"{prefix}_unit": units[-1] if units else None,
        }

    def graduation(self, prefix: str) -> Fields:
        """The scale, and the major ticks that are in view."""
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
        """Coordinates of points. A point that is jittered or dodged has the nearest category."""
        if not self.categories:
            return self.calendar.iso(positions) if self.calendar else positions.tolist()
        known = np.isfinite(positions)
        indices = np.rint(positions[known]).astype(int)
        if np.any((indices < 0) | (indices >= len(self.categories))):
            raise Inexpressible("a point beyond the categories")
        values = np.full(len(positions), None, dtype=object)
        values[known] = np.array(self.categories, dtype=object)[indices]
        return values.tolist()

    def labels(self, positions: Floats, noise: Floats) -> list[str]:
        """Positions written out as dates, or as numbers with no more digits than matter."""
        if self.calendar:
            return self.calendar.labels(positions)
        return list(map(numeral, positions.tolist(), noise.tolist()))

    def hidden_name(self, position: float) -> str:
        """What a tick would say here. A formatter still knows labels that were thinned out."""
        formatter = self._axis.get_major_formatter()
        if isinstance(formatter, FuncFormatter):
            with contextlib.suppress(Exception):  # the user's function, where it never had to work
                return str(formatter(position))
        return ""

    def nearest_names(self, positions: Floats) -> Floats:
        """For each position the nearest key of `names`, or infinity if there are none."""
        named = np.array(sorted(self.names) or [np.inf])
        return named[np.searchsorted((named[:-1] + named[1:]) / 2, positions)]

    @cached_property
    def _ticks(self) -> list[tuple[float, str]]:
        # From the formatter, because an axis that is shared or hidden has no labels of its own.
        positions = [float(position) for position in self._axis.get_majorticklocs()]
        texts = self._axis.get_major_formatter().format_ticks(positions)
        return [(at, plain(str(text))) for at, text in zip(positions, texts, strict=True)]
