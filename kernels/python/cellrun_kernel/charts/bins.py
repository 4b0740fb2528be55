"""Works out the label of each bar from where it stands: a category, a number or a histogram bin.

matplotlib records only the rectangles. So this module infers from their positions which bars stand
side by side in a group ("dodged" bars), and which are the bins of a histogram. `bars` calls
`arrange` and then `labels`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cellrun_kernel.charts.axis import ChartAxis
from cellrun_kernel.charts.common import Floats, UnsupportedChart, are_whole, round_within

# Two positions count as equal if they differ by less than this fraction of a bar's width.
_TOLERANCE = 1e-6
_PARTS_OF_A_DAY = (1, 1 / 24, 1 / 1440, 1 / 86400)
_POWERS_OF_TEN = (100, 10, 1, 0.1, 0.01, 0.001)


@dataclass
class Intervals:
    """The intervals along the category axis that one set of bars, or their groups, take up."""

    starts: Floats
    ends: Floats
    # Candidates for the positions that the user plotted the bars at: the centres first, and then
    # less likely ones.
    anchors: list[Floats]
    are_bins: bool = False

    @classmethod
    def between(cls, starts: Floats, ends: Floats) -> "Intervals":
        """Returns intervals whose only anchors are their centres."""
        return cls(starts, ends, [(starts + ends) / 2])

    def at(self, rows: NDArray[np.intp]) -> "Intervals":
        """Returns the intervals with the given indices."""
        return Intervals(self.starts[rows], self.ends[rows], [each[rows] for each in self.anchors])

    @property
    def centres(self) -> Floats:
        return self.anchors[0]

    @property
    def widths(self) -> Floats:
        return self.ends - self.starts

    @property
    def are_touching(self) -> bool:
        """Returns whether there are several intervals, and each starts where the last one ends."""
        gaps = np.abs(self.starts[1:] - self.ends[:-1])
        return len(gaps) > 0 and bool(np.all(gaps <= _TOLERANCE * self.widths[1:]))


def arrange(
    axis: ChartAxis,
    sets: Sequence[Intervals],
    twin_sets: Sequence[Intervals],
    *,
    from_hist: bool,
    from_bar_call: bool,
) -> list[Intervals]:
    """Returns the intervals to label each set by: its groups, its bins, or its own bars.

    `twin_sets` are the sets on twin axes, which may share the groups. `from_hist` says that hist()
    is known to have drawn a set, and `from_bar_call` that bar() was called directly.
    """
    groups = _find_groups(axis, [*sets, *twin_sets]) or _find_groups(axis, sets) or sets
    return [_as_bins(axis, each, from_hist, from_bar_call) or each for each in groups[: len(sets)]]


def labels(axis: ChartAxis, intervals: Intervals) -> list[str]:
    """Returns a label for each interval: a range for a bin, or else a tick's name or a position."""
    if intervals.are_bins:
        edges = np.append(intervals.starts, intervals.ends[-1])
        widths = np.append(intervals.widths, intervals.widths[-1])
        # Round each edge at the fourth significant digit of its bin's width.
        noise = 10 ** np.floor(np.log10(widths)) / 2000
        return [f"{start} to {end}" for start, end in pairwise(axis.labels(edges, noise))]

    positions = next(filter(are_whole, [*intervals.anchors, intervals.starts]), intervals.centres)
    noise = np.minimum(1e-9 * intervals.widths + 1e-14 * np.abs(positions), 1e-3)
    written = axis.labels(positions, noise)
    if not axis.names:
        return written
    return [
        name or axis.formatter_label(round_within(position, 1e-9)) or text
        for name, position, text in zip(_names(axis, intervals), positions, written, strict=True)
    ]


def are_bins_over_categories(axis: ChartAxis, intervals: Intervals) -> bool:
    """Returns whether these are hist()'s bins over strings, only some of which hold a category.

    Raises UnsupportedChart if a bin is wide enough to hold several categories.
    """
    if not axis.categories or not intervals.are_touching or are_whole(intervals.centres):
        return False
    if intervals.widths.max() > 1 - _TOLERANCE:
        raise UnsupportedChart("bins that may hold several categories")
    return True


def _names(axis: ChartAxis, intervals: Intervals) -> list[str | None]:
    """Returns the name of the tick under each bar, or None for a bar that has no such tick.

    A tick less than half a unit away also counts, if the axis is categorical or every bar has a
    different nearest tick.
    """
    ticks = axis.nearest_named_positions(intervals.centres)
    distances = np.abs(ticks - intervals.centres)
    is_named = distances <= intervals.widths * (0.5 + _TOLERANCE)
    if axis.categories or len(np.unique(ticks)) == len(ticks):
        is_named |= distances < 0.5
    return [axis.names[at] if named else None for at, named in zip(ticks, is_named, strict=True)]


def _find_groups(axis: ChartAxis, sets: Sequence[Intervals]) -> list[Intervals]:
    """Returns the groups that each set's bars stand in, or [] if the sets are not dodged."""
    if len(sets) < 2 or any(each.are_touching for each in sets):
        return []
    candidates = [[_merge_into_groups(sets)] * len(sets)] if _are_dodged(axis, sets) else []
    full = _fill_missing_bars(sets)
    if full and _are_dodged(axis, full):
        pairs = zip(sets, full, strict=True)
        rows = (np.searchsorted(whole.ends, each.centres) for each, whole in pairs)
        candidates.append(list(map(_merge_into_groups(full).at, rows)))
    # Take the narrowest groups, because a bar is closer to its own group than to the next.
    return min(candidates, key=lambda groups: round(groups[0].widths.max(), 6), default=[])


def _merge_into_groups(sets: Sequence[Intervals]) -> Intervals:
    """Returns the intervals that span the first bars of all sets, the second bars, and so on."""
    starts = np.min([each.starts for each in sets], axis=0)
    group = Intervals.between(starts, np.max([each.ends for each in sets], axis=0))
    group.anchors += [each.centres for each in sets]
    return group


def _fill_missing_bars(sets: Sequence[Intervals]) -> list[Intervals]:
    """Returns the sets as they would be if each had a bar in every group.

    Returns [] if the sets do not fit one row of groups.
    """
    steps = np.concatenate([np.diff(np.unique(each.centres)) for each in sets])
    if not len(steps) or not np.isfinite(steps).all():
        return []
    step = steps.min()
    shifts = _shifts(sets, step)
    if not shifts:
        return []
    places = np.concatenate([each.centres - by for each, by in zip(sets, shifts, strict=True)])
    places.sort()
    places = places[np.diff(places, prepend=-np.inf) > _TOLERANCE * step]
    if np.any(np.diff(places) < step * (1 - _TOLERANCE)):
        return []
    halves = [each.widths.min() / 2 for each in sets]
    within = np.diff(np.sort(shifts)).max() * (1 + _TOLERANCE)
    if within > step - np.ptp(shifts) and within > 2.01 * max(halves):
        # A bar that stands alone, midway between two others, is not part of a group.
        return []
    return [
        Intervals.between(places + by - half, places + by + half)
        for by, half in zip(shifts, halves, strict=True)
    ]


def _shifts(sets: Sequence[Intervals], step: float) -> list[float]:
    """Returns each set's offset from the longest set, or [] if a set has no bar within `step`."""
    longest = int(np.argmax([len(each.starts) for each in sets]))
    row = np.sort(sets[longest].centres)
    shifts = {longest: 0.0}
    for index in (*range(longest + 1, len(sets)), *reversed(range(longest))):
        centres = sets[index].centres
        after = np.searchsorted(row, centres)
        offsets = (centres - row.take([after - 1, after], mode="clip")).ravel()
        offsets = offsets[np.abs(offsets) < step * (1 - _TOLERANCE)]
        if not len(offsets):
            return []
        # Take the offset that is closest to another set's. Break a tie by assuming that later sets
        # are drawn further to the right.
        tie_break = step / 1000 if index > longest else -step / 1000
        distances = np.abs(offsets[:, np.newaxis] - tie_break - list(shifts.values())).min(axis=1)
        shifts[index] = offsets[distances.argmin()]
    return [shifts[index] for index in range(len(sets))]


def _are_dodged(axis: ChartAxis, sets: Sequence[Intervals]) -> bool:
    """Returns whether the sets are copies of one row of bars, shifted by less than its spacing."""
    if len({len(each.starts) for each in sets}) > 1 or len(sets[0].starts) < 2:
        return False
    centres = np.array([each.centres for each in sets])
    order = np.argsort(centres[0])
    firsts, lasts = centres.min(axis=0)[order], centres.max(axis=0)[order]
    widths = np.min([each.widths for each in sets], axis=0)
    shifts = (centres - centres[0]) / np.where(widths > 0, widths, 1)
    if np.ptp(shifts) < 0.1 or np.ptp(shifts, axis=1).max() > 1e-3:
        return False
    if np.any(lasts[:-1] >= firsts[1:]):
        return False

    # Rule out sets that only alternate along the axis, with each bar at a position of its own.
    if axis.names:
        return not np.allclose(
            axis.nearest_named_positions(centres.ravel()), centres.ravel(), rtol=0
        )
    steps = np.diff(np.unique(np.round(shifts[:, 0], 3)))
    if np.allclose(steps, 1):
        return not (are_whole(centres) and np.allclose(firsts[1:] - lasts[:-1], widths[0]))
    return bool(0.5 <= steps.min() <= steps.max() < 2) and not are_whole(centres)


def _as_bins(
    axis: ChartAxis, intervals: Intervals, from_hist: bool, from_bar_call: bool
) -> Intervals | None:
    """Returns the intervals as the bins of a histogram, or None if they do not look like bins."""
    centres = intervals.centres
    if axis.categories or len(centres) < 2:
        return None
    if axis.names and np.allclose(axis.nearest_named_positions(centres), centres, rtol=0):
        return None
    steps = np.diff(centres)
    if np.allclose(steps, 1) and any(map(are_whole, intervals.anchors)):
        # There is one bar for each whole number or day, and that value is a better label than a
        # range.
        return None
    if intervals.are_touching:
        if _are_centred(axis, intervals, from_bar_call):
            return None
        return Intervals(intervals.starts, intervals.ends, intervals.anchors, are_bins=True)

    # hist() may leave gaps between its bars. Their centres are then evenly spaced, and are seldom
    # round numbers that a person would choose.
    is_even = steps[0] > 0 and np.allclose(steps, steps[0], atol=0)
    is_chosen = axis.date_converter or axis.names or are_whole(centres * 1000)
    if is_even and (from_hist or not is_chosen) and np.all(intervals.widths >= steps[0] / 2):
        return Intervals(
            centres - steps[0] / 2, centres + steps[0] / 2, intervals.anchors, are_bins=True
        )
    return None


def _are_centred(axis: ChartAxis, intervals: Intervals, from_bar_call: bool) -> bool:
    """Returns whether bars that touch were placed by their centres, rather than by their edges.

    Whichever of the two are the rounder numbers are taken to be the ones that the user chose.
    """
    if from_bar_call:
        units = _PARTS_OF_A_DAY if axis.date_converter else _POWERS_OF_TEN
        centres, edges = (
            sum(
                bool(np.allclose(at / unit, np.rint(at / unit), rtol=0, atol=1e-4))
                for unit in units
            )
            for at in (intervals.centres, np.append(intervals.starts, intervals.ends[-1]))
        )
        if centres > edges or (axis.date_converter and centres == edges > 0):
            return True
    # hist(align="left") centres its bars on multiples of their width. The real edges are lost, and
    # the drawn edges would be wrong labels.
    width = intervals.widths[0]
    return bool(np.allclose(intervals.widths, width, atol=0)) and are_whole(
        intervals.centres / width
    )
