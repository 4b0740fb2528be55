"""Where bars stand along their axis, and so what each is called: a category, a number or a bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cellrun_kernel.charts.axis import Ruler
from cellrun_kernel.charts.common import Floats, Inexpressible, are_whole, shortest

_TOUCHING = 1e-6  # of a bar's width
_PARTS_OF_A_DAY = (1, 1 / 24, 1 / 1440, 1 / 86400)
_POWERS_OF_TEN = (100, 10, 1, 0.1, 0.01, 0.001)


@dataclass
class Slots:
    """The stretches of the axis that one set of bars takes up, alone or with its neighbours."""

    starts: Floats
    ends: Floats
    # Where the data may have put them: centres first, then the less likely places.
    anchors: list[Floats]
    are_bins: bool = False

    @classmethod
    def between(cls, starts: Floats, ends: Floats) -> "Slots":
        return cls(starts, ends, [(starts + ends) / 2])

    def at(self, rows: NDArray[np.intp]) -> "Slots":
        return Slots(self.starts[rows], self.ends[rows], [each[rows] for each in self.anchors])

    @property
    def centres(self) -> Floats:
        return self.anchors[0]

    @property
    def widths(self) -> Floats:
        return self.ends - self.starts

    @property
    def abut(self) -> bool:
        gaps = np.abs(self.starts[1:] - self.ends[:-1])
        return len(gaps) > 0 and bool(np.all(gaps <= _TOUCHING * self.widths[1:]))


def arrange(
    ruler: Ruler, sets: Sequence[Slots], beside: Sequence[Slots], *, from_hist: bool, plain: bool
) -> list[Slots]:
    """Joins sets that stand side by side in groups, and finds those that are histograms.

    `beside` are the sets on twin axes. `plain` sets are known not to come from a histogram call.
    """
    groups = _in_groups(ruler, [*sets, *beside]) or _in_groups(ruler, sets) or sets
    return [_as_bins(ruler, each, from_hist, plain) or each for each in groups[: len(sets)]]


def labels(ruler: Ruler, slots: Slots) -> list[str]:
    if slots.are_bins:
        edges = np.append(slots.starts, slots.ends[-1])
        widths = np.append(slots.widths, slots.widths[-1])
        noise = 10 ** np.floor(np.log10(widths)) / 2000  # past the fourth digit of a bin's width
        return [f"{start} to {end}" for start, end in pairwise(ruler.labels(edges, noise))]

    positions = next(filter(are_whole, [*slots.anchors, slots.starts]), slots.centres)
    noise = np.minimum(1e-9 * slots.widths + 1e-14 * np.abs(positions), 1e-3)
    written = ruler.labels(positions, noise)
    if not ruler.names:
        return written
    return [
        name or ruler.hidden_name(shortest(position, 1e-9)) or text
        for name, position, text in zip(_names(ruler, slots), positions, written, strict=True)
    ]


def cut_across(ruler: Ruler, slots: Slots) -> bool:
    """Whether they are hist()'s bins over strings, of which only some have a category in them."""
    if not ruler.categories or not slots.abut or are_whole(slots.centres):
        return False
    if slots.widths.max() > 1 - _TOUCHING:
        raise Inexpressible("bins that may hold several categories")
    return True


def _names(ruler: Ruler, slots: Slots) -> list[str | None]:
    """The name of the tick under each bar, or of one close by that no other of the set is near."""
    ticks = ruler.nearest_names(slots.centres)
    distances = np.abs(ticks - slots.centres)
    is_named = distances <= slots.widths * (0.5 + _TOUCHING)
    if ruler.categories or len(np.unique(ticks)) == len(ticks):
        is_named |= distances < 0.5
    return [ruler.names[at] if named else None for at, named in zip(ticks, is_named, strict=True)]


def _in_groups(ruler: Ruler, sets: Sequence[Slots]) -> list[Slots]:
    """For each set, the groups that its bars stand in. Empty unless the sets are dodged."""
    if len(sets) < 2 or any(each.abut for each in sets):
        return []
    readings = [[_joined(sets)] * len(sets)] if _are_dodged(ruler, sets) else []
    if (full := _filled_in(sets)) and _are_dodged(ruler, full):
        pairs = zip(sets, full, strict=True)
        rows = (np.searchsorted(whole.ends, each.centres) for each, whole in pairs)
        readings.append(list(map(_joined(full).at, rows)))
    # Bars are closer to those of their own group than to those of the next.
    return min(readings, key=lambda groups: round(groups[0].widths.max(), 6), default=[])


def _joined(sets: Sequence[Slots]) -> Slots:
    starts = np.min([each.starts for each in sets], axis=0)
    group = Slots.between(starts, np.max([each.ends for each in sets], axis=0))
    group.anchors += [each.centres for each in sets]
    return group


def _filled_in(sets: Sequence[Slots]) -> list[Slots]:
    """The sets as they would be if none lacked a bar. Empty unless they fit one row of groups."""
    steps = np.concatenate([np.diff(np.unique(each.centres)) for each in sets])
    if not len(steps) or not np.isfinite(steps).all():
        return []
    step = steps.min()
    shifts = _shifts(sets, step)
    if not shifts:
        return []
    places = np.concatenate([each.centres - by for each, by in zip(sets, shifts, strict=True)])
    places.sort()
    places = places[np.diff(places, prepend=-np.inf) > _TOUCHING * step]
    if np.any(np.diff(places) < step * (1 - _TOUCHING)):
        return []
    halves = [each.widths.min() / 2 for each in sets]
    within = np.diff(np.sort(shifts)).max() * (1 + _TOUCHING)
    if within > step - np.ptp(shifts) and within > 2.01 * max(halves):
        return []  # a bar that stands alone, midway between two others
    return [
        Slots.between(places + by - half, places + by + half)
        for by, half in zip(shifts, halves, strict=True)
    ]


def _shifts(sets: Sequence[Slots], step: float) -> list[float]:
    """How far each set is from the longest. Empty if one has no bar within a step of it."""
    longest = int(np.argmax([len(each.starts) for each in sets]))
    row = np.sort(sets[longest].centres)
    shifts = {longest: 0.0}
    for index in (*range(longest + 1, len(sets)), *reversed(range(longest))):
        centres = sets[index].centres
        after = np.searchsorted(row, centres)
        offsets = (centres - row.take([after - 1, after], mode="clip")).ravel()
        offsets = offsets[np.abs(offsets) < step * (1 - _TOUCHING)]
        if not len(offsets):
            return []
        # The offset that is closest to another set. Between equals, sets are drawn rightwards.
        nudge = step / 1000 if index > longest else -step / 1000
        distances = np.abs(offsets[:, np.newaxis] - nudge - list(shifts.values())).min(axis=1)
        shifts[index] = offsets[distances.argmin()]
    return [shifts[index] for index in range(len(sets))]


def _are_dodged(ruler: Ruler, sets: Sequence[Slots]) -> bool:
    """Whether the sets are one row of bars, shifted by less than the step between its bars."""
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

    # Sets may also take turns along the axis, with each bar in a place of its own.
    if ruler.names:
        return not np.allclose(ruler.nearest_names(centres.ravel()), centres.ravel(), rtol=0)
    steps = np.diff(np.unique(np.round(shifts[:, 0], 3)))
    if np.allclose(steps, 1):
        return not (are_whole(centres) and np.allclose(firsts[1:] - lasts[:-1], widths[0]))
    return bool(0.5 <= steps.min() <= steps.max() < 2) and not are_whole(centres)


def _as_bins(ruler: Ruler, slots: Slots, from_hist: bool, plain: bool) -> Slots | None:
    centres = slots.centres
    if ruler.categories or len(centres) < 2:
        return None
    if ruler.names and np.allclose(ruler.nearest_names(centres), centres, rtol=0):
        return None
    steps = np.diff(centres)
    if np.allclose(steps, 1) and any(map(are_whole, slots.anchors)):
        return None  # one bar for each whole number or day, which names it best
    if slots.abut:
        if _are_centred(ruler, slots, plain):
            return None
        return Slots(slots.starts, slots.ends, slots.anchors, are_bins=True)

    # hist() may leave gaps. Its centres are evenly spaced, and seldom numbers that people choose.
    is_even = steps[0] > 0 and np.allclose(steps, steps[0], atol=0)
    is_chosen = ruler.calendar or ruler.names or are_whole(centres * 1000)
    if is_even and (from_hist or not is_chosen) and np.all(slots.widths >= steps[0] / 2):
        return Slots(centres - steps[0] / 2, centres + steps[0] / 2, slots.anchors, are_bins=True)
    return None


def _are_centred(ruler: Ruler, slots: Slots, plain: bool) -> bool:
    """Of bars that touch: whether it is their centres that were chosen, and not their edges."""
    if plain:
        units = _PARTS_OF_A_DAY if ruler.calendar else _POWERS_OF_TEN
        centres, edges = (
            sum(
                bool(np.allclose(at / unit, np.rint(at / unit), rtol=0, atol=1e-4))
                for unit in units
            )
            for at in (slots.centres, np.append(slots.starts, slots.ends[-1]))
        )
        if centres > edges or (ruler.calendar and centres == edges > 0):
            return True
    # So hist(align="left") draws its bins. Their edges are lost, and those drawn would be wrong.
    width = slots.widths[0]
    return bool(np.allclose(slots.widths, width, atol=0)) and are_whole(slots.centres / width)
