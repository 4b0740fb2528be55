"""Builds charts of the type `bar`, from bar plots and histograms.

`classify` creates a `BarSet` for each plotting call, and `figures` reads them with a `BarChart`.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from cellrun_kernel.charts import bins
from cellrun_kernel.charts.common import Fields, Floats, UnsupportedChart, remove_float_noise
from cellrun_kernel.charts.legends import LegendItem, Legends, visible_label
from cellrun_kernel.charts.style import style_of
from cellrun_kernel.charts.subplot import Subplot


class BarSet:
    """The bars that one call to bar(), barh() or hist() drew for one series.

    `intervals` holds each bar's extent along the category axis. `bases` and `sizes` hold where each
    bar starts along the value axis, and its signed length.
    """

    def __init__(self, bars: list[Rectangle], label: str, is_horizontal: bool) -> None:
        self.bars = bars
        self.is_horizontal = is_horizontal

        # hist() puts its label on the first bar, and not on the set.
        labelled = [bar for bar in bars if visible_label(str(bar.get_label()))]
        self.is_from_hist = len(bars) > 1 and labelled == bars[:1]
        self.label = str(bars[0].get_label()) if self.is_from_hist else label

        bounds = [(*bar.get_xy(), bar.get_width(), bar.get_height()) for bar in bars]
        x, y, width, height = np.array(bounds, dtype=float).T
        place, thickness = (y, height) if is_horizontal else (x, width)
        self.bases, self.sizes = (x, width) if is_horizontal else (y, height)
        self.intervals = bins.Intervals.between(*np.sort([place, place + thickness], axis=0))

        # Tell a direct call to bar() from a histogram. hist() gives its bars the float 0.0 as their
        # base, and seaborn adds a second sticky edge. bar() does neither.
        first = bars[0]
        base = first.get_x() if is_horizontal else first.get_y()
        sticky = first.sticky_edges.x if is_horizontal else first.sticky_edges.y
        self.is_from_bar_call = not isinstance(base, float) and len(sticky) == 1

    def are_on_bar_ends(self, xy: Floats) -> NDArray[np.bool_]:
        """Returns, for each point, whether it lies on the end of one of the bars."""
        places, values = (xy[:, ::-1] if self.is_horizontal else xy).T[:, :, np.newaxis]
        is_within = (self.intervals.starts <= places) & (places <= self.intervals.ends)
        is_level = np.isclose(values, self.bases + self.sizes, rtol=1e-9, atol=0)
        return np.asarray((is_within & is_level).any(axis=1))

    def values(self) -> list[float]:
        """Returns the size of each bar, not counting any bars that it is stacked on.

        matplotlib adds a size to its base and subtracts the base again, so this removes the
        rounding error.
        """
        base = np.abs(np.nan_to_num(self.bases)).max()
        if base == 0:
            return self.sizes.tolist()
        return [remove_float_noise(size, base + abs(size)) for size in self.sizes]


class BarChart:
    """All the bars of one subplot. `on_twins` are the bars of its twin axes, used for grouping."""

    def __init__(
        self, subplot: Subplot, sets: Sequence[BarSet], on_twins: Sequence[BarSet]
    ) -> None:
        self._subplot = subplot
        self._sets = sets
        self._categories, self._values = subplot.category_and_value_axes(
            {each.is_horizontal for each in sets}
        )
        self._has_bar_call = any(each.is_from_bar_call for each in sets)
        self._intervals = bins.arrange(
            self._categories,
            [each.intervals for each in sets],
            [each.intervals for each in on_twins if each.is_horizontal == sets[0].is_horizontal],
            from_hist=any(each.is_from_hist for each in sets),
            from_bar_call=self._has_bar_call,
        )

    def is_density_curve(self, vertex_count: int) -> bool:
        """Returns whether a line with that many vertices is a density curve over a histogram."""
        return not self._has_bar_call and all(
            (each.are_bins or each.are_touching) and vertex_count > len(each.starts)
            for each in self._intervals
        )

    def read(self) -> Fields:
        """Returns the chart, with one element for each bar. May raise UnsupportedChart."""
        _reject_floating_bars(self._sets)
        groups = _groups(self._sets, self._subplot.legends)
        elements = [
            {"label": label, "group": group, "value": value}
            for bars, places, names in zip(self._sets, self._intervals, groups, strict=True)
            for label, group, value in zip(
                bins.labels(self._categories, places), names, bars.values(), strict=True
            )
        ]
        if any(bins.are_bins_over_categories(self._categories, each) for each in self._intervals):
            elements = [element for element in elements if element["value"]]
        label_fields = self._categories.label_fields("x") | self._values.label_fields("y")
        return self._subplot.chart("bar", elements, **label_fields)


def _reject_floating_bars(sets: Sequence[BarSet]) -> None:
    """Raises UnsupportedChart unless every bar stands on a common baseline or in a stack.

    The chart format holds only a bar's size, which does not describe a floating bar such as a Gantt
    chart's.
    """
    bases = np.concatenate([each.bases for each in sets])
    tips = bases + np.concatenate([each.sizes for each in sets])
    centres = np.concatenate([each.intervals.centres for each in sets])
    drawn = np.isfinite(tips) & (tips != bases)
    if len(np.unique(bases[drawn])) < 2:
        return

    scale = np.abs([bases[drawn], tips[drawn]]).max()
    places = np.round(centres[drawn] / (np.ptp(centres) or 1), 9)
    bottoms = list(zip(places, np.round(bases[drawn] / scale, 9), strict=True))
    tops = list(zip(places, np.round(tips[drawn] / scale, 9), strict=True))
    edge_counts = Counter(bottoms + tops)
    for bottom, top in zip(bottoms, tops, strict=True):
        if 0 not in (bottom[1], top[1]) and edge_counts[bottom] == edge_counts[top] == 1:
            raise UnsupportedChart("floating bars")


def _groups(sets: Sequence[BarSet], legends: Legends) -> list[list[str]]:
    """Returns, for each set, the group name of each of its bars."""
    names = legends.names([LegendItem(each.label, style_of(each.bars[0])) for each in sets])
    return [
        [found or f"Group {number}" for found in _names_of_bars(each, name, legends)]
        for number, (each, name) in enumerate(zip(sets, names, strict=True))
    ]


def _names_of_bars(bars: BarSet, name: str | None, legends: Legends) -> list[str | None]:
    """Returns a name for each bar: the set's `name`, unless the bars differ in label or style."""
    items = [LegendItem.of(bar) for bar in bars.bars]
    if len(set(items)) == 1:
        return [name] * len(items)
    names = legends.names(items)
    if set(names) <= {name, None} and legends.is_entry_made_from(name, items[0].label):
        # The legend entry names the whole set. Its handle is a copy of the first bar, and so
        # matched only the bars of that style.
        return [name] * len(items)

    # Share a name among bars of the same style. Users often label only one such bar, so that the
    # legend lists the name once.
    names_by_style = defaultdict(set)
    for item, found in zip(items, names, strict=True):
        if found:
            names_by_style[item.style].add(found)
    shared = {style: min(found) for style, found in names_by_style.items() if len(found) == 1}
    return [
        found or shared.get(item.style) or visible_label(bars.label)
        for item, found in zip(items, names, strict=True)
    ]
