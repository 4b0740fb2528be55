"""Bar charts and histograms."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cellrun_kernel.charts import bins
from cellrun_kernel.charts.common import Fields, Floats, Inexpressible, denoised
from cellrun_kernel.charts.legends import Legends, Mark, public
from cellrun_kernel.charts.style import look_of
from cellrun_kernel.charts.subplot import Panel


class BarSet:
    """The bars of one call to bar() or barh(): a group."""

    def __init__(self, bars: list[Rectangle], label: str, is_horizontal: bool) -> None:
        self.bars = bars
        self.is_horizontal = is_horizontal

        # hist() puts its label on the first bar, and not on the set.
        labelled = [bar for bar in bars if public(str(bar.get_label()))]
        self.is_from_hist = len(bars) > 1 and labelled == bars[:1]
        self.label = str(bars[0].get_label()) if self.is_from_hist else label

        bounds = [(*bar.get_xy(), bar.get_width(), bar.get_height()) for bar in bars]
        x, y, width, height = np.array(bounds, dtype=float).T
        place, breadth = (y, height) if is_horizontal else (x, width)
        self.bases, self.sizes = (x, width) if is_horizontal else (y, height)
        self.slots = bins.Slots.between(*np.sort([place, place + breadth], axis=0))

        # hist() gives its bars a base of 0.0, and seaborn a second sticky edge. bar() does neither.
        first = bars[0]
        base = first.get_x() if is_horizontal else first.get_y()
        sticky = first.sticky_edges.x if is_horizontal else first.sticky_edges.y
        self.is_plain = not isinstance(base, float) and len(sticky) == 1

    def are_tips(self, xy: Floats) -> NDArray[np.bool_]:
        """For each point, whether it is on the end of one of the bars."""
        places, values = (xy[:, ::-1] if self.is_horizontal else xy).T[:, :, np.newaxis]
        is_within = (self.slots.starts <= places) & (places <= self.slots.ends)
        is_level = np.isclose(values, self.bases + self.sizes, rtol=1e-9, atol=0)
        return np.asarray((is_within & is_level).any(axis=1))

    def values(self) -> list[float]:
        """Each bar's own size. matplotlib has added it to a base and taken that away again."""
        base = np.abs(np.nan_to_num(self.bases)).max()
        if base == 0:
            return self.sizes.tolist()
        return [denoised(size, base + abs(size)) for size in self.sizes]


class BarChart:
    def __init__(self, panel: Panel, sets: Sequence[BarSet], on_twins: Sequence[BarSet]) -> None:
        self._panel = panel
        self._sets = sets
        self._categories, self._values = panel.oriented({each.is_horizontal for each in sets})
        self._is_plain = any(each.is_plain for each in sets)
        self._slots = bins.arrange(
            self._categories,
            [each.slots for each in sets],
            [each.slots for each in on_twins if each.is_horizontal == sets[0].is_horizontal],
            from_hist=any(each.is_from_hist for each in sets),
            plain=self._is_plain,
        )

    def is_fitted_by(self, vertex_count: int) -> bool:
        """Whether a line with so many vertices is a density curve over a histogram."""
        return not self._is_plain and all(
            (each.are_bins or each.abut) and vertex_count > len(each.starts) for each in self._slots
        )

    def read(self) -> Fields:
        _check_grounded(self._sets)
        groups = _groups(self._sets, self._panel.legends)
        elements = [
            {"label": label, "group": group, "value": value}
            for bars, places, names in zip(self._sets, self._slots, groups, strict=True)
            for label, group, value in zip(
                bins.labels(self._categories, places), names, bars.values(), strict=True
            )
        ]
        if any(bins.cut_across(self._categories, each) for each in self._slots):
            elements = [element for element in elements if element["value"]]
        captions = self._categories.caption("x") | self._values.caption("y")
        return self._panel.chart("bar", elements, **captions)


def _check_grounded(sets: Sequence[BarSet]) -> None:
    """Bars stand on one baseline or in stacks. The size of one that floats is half of its story."""
    bases = np.concatenate([each.bases for each in sets])
    tips = bases + np.concatenate([each.sizes for each in sets])
    centres = np.concatenate([each.slots.centres for each in sets])
    drawn = np.isfinite(tips) & (tips != bases)
    if len(np.unique(bases[drawn])) < 2:
        return

    scale = np.abs([bases[drawn], tips[drawn]]).max()
    places = np.round(centres[drawn] / (np.ptp(centres) or 1), 9)
    feet = list(zip(places, np.round(bases[drawn] / scale, 9), strict=True))
    heads = list(zip(places, np.round(tips[drawn] / scale, 9), strict=True))
    joints = Counter(feet + heads)
    for foot, head in zip(feet, heads, strict=True):
        if 0 not in (foot[1], head[1]) and joints[foot] == joints[head] == 1:
            raise Inexpressible("floating bars")


def _groups(sets: Sequence[BarSet], legends: Legends) -> list[list[str]]:
    """The group of each bar of each set."""
    names = legends.names([Mark(each.label, look_of(each.bars[0])) for each in sets])
    return [
        [found or f"Group {number}" for found in _names_of_bars(each, name, legends)]
        for number, (each, name) in enumerate(zip(sets, names, strict=True))
    ]


def _names_of_bars(bars: BarSet, name: str | None, legends: Legends) -> list[str | None]:
    """The set's name, unless its bars are told apart by label or by look."""
    marks = [Mark.of(bar) for bar in bars.bars]
    if len(set(marks)) == 1:
        return [name] * len(marks)
    names = legends.names(marks)
    if set(names) <= {name, None} and legends.is_copied(name, marks[0].label):
        return [name] * len(marks)  # the key of a whole set is a copy of its first bar

    # Of bars that look alike, often only one is labelled, so that the legend lists them once.
    by_look = defaultdict(set)
    for mark, found in zip(marks, names, strict=True):
        if found:
            by_look[mark.look].add(found)
    shared = {look: min(found) for look, found in by_look.items() if len(found) == 1}
    return [
        found or shared.get(mark.look) or public(bars.label)
        for mark, found in zip(marks, names, strict=True)
    ]
