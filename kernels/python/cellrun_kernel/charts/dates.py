"""Date axes: from positions to ISO strings. pandas counts periods, and matplotlib days."""

import sys
from datetime import date, timezone, tzinfo
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from numpy.typing import NDArray

from cellrun_kernel.charts.common import Floats

Moments = NDArray[np.datetime64]

_MICROSECONDS_A_DAY = 86_400e6
_NAIVE_LENGTH = len("1970-01-01T00:00:00")
_DATE_FORMATTERS = (dates.DateFormatter, dates.AutoDateFormatter, dates.ConciseDateFormatter)


class Calendar:
    def __init__(self, *, period: Any = None, zone: tzinfo | None = None) -> None:
        self._period = period
        self._zone = zone

    def iso(self, positions: Floats) -> list[str | None]:
        """With an offset only if the data had a time zone. None stands for a missing date."""
        known = np.isfinite(positions)
        texts = np.full(len(positions), None, dtype=object)
        if self._period is None:
            texts[known] = self._write(_from_days(positions[known]))
        else:
            texts[known] = self._write(_from_periods(positions[known], self._period))
        return texts.tolist()

    def labels(self, positions: Floats) -> list[str]:
        """As `iso`, without the time if it is midnight throughout."""
        texts = [text or "" for text in self.iso(positions)]
        if all("T00:00:00" in text and "." not in text for text in texts):
            return [text.partition("T")[0] for text in texts]
        return texts

    def _write(self, moments: Moments) -> list[str]:
        if self._zone is None:
            return _as_text(moments)
        # Clocks change on the quarter hour, so the zone is asked only once for each.
        quarters, which = np.unique(moments.astype("datetime64[15m]"), return_inverse=True)
        starts = [
            at.replace(tzinfo=timezone.utc).astimezone(self._zone) for at in quarters.tolist()
        ]
        offsets = np.array([start.utcoffset() for start in starts], dtype="timedelta64[us]")
        suffixes = [start.isoformat("T", "seconds")[_NAIVE_LENGTH:] for start in starts]
        texts = _as_text(moments + offsets[which])
        return [text + suffixes[i] for text, i in zip(texts, which.tolist(), strict=True)]


def calendar_of(axis: Axis) -> Calendar | None:
    """None if the axis does not hold dates."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else vars(axis)["converter"]
    kind = type(converter).__name__  # by name: some are private, and others are pandas's
    if kind == "PeriodConverter":
        # pandas notes the frequency on only one of the axes that share an axis.
        sharers = axis.axes.get_shared_x_axes().get_siblings(axis.axes)
        holders = [axis, *(axes.xaxis for axes in sharers)]
        return Calendar(period=next(each.freq for each in holders if hasattr(each, "freq")))
    if "Date" in kind or isinstance(axis.get_major_formatter(), _DATE_FORMATTERS):
        return Calendar(zone=axis.units if isinstance(axis.units, tzinfo) else None)
    return None


def _as_text(moments: Moments) -> list[str]:
    seconds = moments.astype("datetime64[s]")
    return np.datetime_as_string(seconds if np.all(seconds == moments) else moments).tolist()


def _from_days(days: Floats) -> Moments:
    microseconds = days * _MICROSECONDS_A_DAY
    # Far from the epoch, a double does not hold a date to the microsecond.
    seconds = np.round(microseconds, -6)
    is_noise = np.abs(microseconds - seconds) <= 4 * np.spacing(np.abs(microseconds))
    elapsed = np.rint(np.where(is_noise, seconds, microseconds)).astype("timedelta64[us]")
    epoch: str = dates.get_epoch()  # type: ignore[no-untyped-call]
    return np.datetime64(epoch, "us") + elapsed


def _from_periods(positions: Floats, frequency: Any) -> Moments:
    """Each period's start; but a week's last day, which is the date that pandas knows it by."""
    ordinals = np.rint(positions).astype(np.int64)
    name = getattr(frequency, "name", frequency)
    if name == "B":  # pandas is giving up periods of business days
        return np.busday_offset([date(1970, 1, 1)], ordinals).astype("datetime64[us]")

    pandas = sys.modules["pandas"]  # it made this axis
    periods = pandas.arrays.PeriodArray(ordinals, dtype=pandas.PeriodDtype(frequency))
    if name.startswith("W"):
        periods = periods.asfreq("D", how="end")
    return np.asarray(periods.to_timestamp(), dtype="datetime64[us]")
