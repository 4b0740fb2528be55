"""Converts positions on a date axis to ISO 8601 strings, for `axis.ChartAxis`.

A position is a number of days since matplotlib's epoch, or, on some axes that pandas has made, the
ordinal of a period.
"""

import sys
from datetime import date, timezone, tzinfo
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from numpy.typing import NDArray

from cellrun_kernel.charts.common import Floats

Datetimes = NDArray[np.datetime64]

_MICROSECONDS_A_DAY = 86_400e6
_NAIVE_LENGTH = len("1970-01-01T00:00:00")
_DATE_FORMATTERS = (dates.DateFormatter, dates.AutoDateFormatter, dates.ConciseDateFormatter)


class DateConverter:
    """Converts the positions of one axis.

    `period` is the pandas frequency if positions are period ordinals. `zone` is the time zone of
    the data, if it had one.
    """

    def __init__(self, *, period: Any = None, zone: tzinfo | None = None) -> None:
        self._period = period
        self._zone = zone

    def iso(self, positions: Floats) -> list[str | None]:
        """Returns an ISO string for each position, or None for a missing date.

        The strings have a UTC offset only if the data had a time zone.
        """
        known = np.isfinite(positions)
        texts = np.full(len(positions), None, dtype=object)
        if self._period is None:
            texts[known] = self._write(_from_days(positions[known]))
        else:
            texts[known] = self._write(_from_periods(positions[known], self._period))
        return texts.tolist()

    def labels(self, positions: Floats) -> list[str]:
        """Returns ISO strings for use as labels, without the time if every one is at midnight."""
        texts = [text or "" for text in self.iso(positions)]
        if all("T00:00:00" in text and "." not in text for text in texts):
            return [text.partition("T")[0] for text in texts]
        return texts

    def _write(self, datetimes: Datetimes) -> list[str]:
        """Formats UTC datetimes as ISO strings in the axis's time zone."""
        if self._zone is None:
            return _as_text(datetimes)
        # Look up the UTC offset once for each quarter of an hour, since clocks change only on those
        # boundaries.
        quarters, which = np.unique(datetimes.astype("datetime64[15m]"), return_inverse=True)
        starts = [
            at.replace(tzinfo=timezone.utc).astimezone(self._zone) for at in quarters.tolist()
        ]
        offsets = np.array([start.utcoffset() for start in starts], dtype="timedelta64[us]")
        suffixes = [start.isoformat("T", "seconds")[_NAIVE_LENGTH:] for start in starts]
        texts = _as_text(datetimes + offsets[which])
        return [text + suffixes[i] for text, i in zip(texts, which.tolist(), strict=True)]


def date_converter_of(axis: Axis) -> DateConverter | None:
    """Returns the converter for an axis, or None if the axis does not hold dates."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else vars(axis)["converter"]
    # Compare class names, because some converters are private and others belong to pandas.
    kind = type(converter).__name__
    if kind == "PeriodConverter":
        # pandas stores the frequency on only one of the subplots that share an x axis.
        siblings = axis.axes.get_shared_x_axes().get_siblings(axis.axes)
        holders = [axis, *(axes.xaxis for axes in siblings)]
        return DateConverter(period=next(each.freq for each in holders if hasattr(each, "freq")))
    if "Date" in kind or isinstance(axis.get_major_formatter(), _DATE_FORMATTERS):
        return DateConverter(zone=axis.units if isinstance(axis.units, tzinfo) else None)
    return None


def _as_text(datetimes: Datetimes) -> list[str]:
    """Formats datetimes, with fractions of a second only if at least one of them has a fraction."""
    seconds = datetimes.astype("datetime64[s]")
    return np.datetime_as_string(seconds if np.all(seconds == datetimes) else datetimes).tolist()


def _from_days(days: Floats) -> Datetimes:
    """Converts matplotlib's day numbers to datetimes."""
    microseconds = days * _MICROSECONDS_A_DAY
    # Round to a whole second if the difference is only rounding error. Far from the epoch, a double
    # cannot hold a date to the microsecond.
    seconds = np.round(microseconds, -6)
    is_noise = np.abs(microseconds - seconds) <= 4 * np.spacing(np.abs(microseconds))
    elapsed = np.rint(np.where(is_noise, seconds, microseconds)).astype("timedelta64[us]")
    epoch: str = dates.get_epoch()  # type: ignore[no-untyped-call]
    return np.datetime64(epoch, "us") + elapsed


def _from_periods(positions: Floats, frequency: Any) -> Datetimes:
    """Converts period ordinals to the datetime at which each period starts.

    A week is converted to its last day instead, because that is the date by which pandas names it.
    """
    ordinals = np.rint(positions).astype(np.int64)
    name = getattr(frequency, "name", frequency)
    # Use numpy for business days, because pandas has deprecated periods of that frequency.
    if name == "B":
        return np.busday_offset([date(1970, 1, 1)], ordinals).astype("datetime64[us]")

    # pandas is imported, since it made this axis.
    pandas = sys.modules["pandas"]
    periods = pandas.arrays.PeriodArray(ordinals, dtype=pandas.PeriodDtype(frequency))
    if name.startswith("W"):
        periods = periods.asfreq("D", how="end")
    return np.asarray(periods.to_timestamp(), dtype="datetime64[us]")
