"""A data frame's `data`: {column: [every row's value]}, converted a column at a time."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from cellrun_kernel import _native, values
from cellrun_kernel.imports import is_instance
from cellrun_kernel.messages import join_members


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def encode(frame: Any, limit: int) -> bytes:
    """Raises BufferError as soon as it is clear that the JSON is over `limit` bytes."""
    rows, width = frame.shape
    if rows * width * len("0,") > limit:
        raise BufferError

    columns: Iterator[list[Any]]
    if is_instance(frame, "pandas", "DataFrame"):
        columns = (_pandas_values(column) for _, column in frame.items())
    else:
        columns = (column.to_list() for column in frame.get_columns())

    members = {}
    for label, column in zip(_distinct_labels(frame.columns), columns, strict=True):
        members[label] = _native.encode(column, values.leniently, limit)
        limit -= len(members[label])
    return join_members(members)


def _distinct_labels(labels: Iterable[Any]) -> Iterator[str]:
    """A repeated label gets .1, .2 and so on, skipping any that another column has."""
    texts = [
        str(label) if label is None or isinstance(label, bool) else values.key_text(label)
        for label in labels
    ]
    taken = set(texts)
    repeats: dict[str, int] = {}
    for text in texts:
        distinct = text
        while text in repeats and distinct in taken:
            repeats[text] += 1
            distinct = f"{text}.{repeats[text]}"
        repeats.setdefault(text, 0)
        taken.add(distinct)
        yield distinct


def _pandas_values(column: Any) -> list[Any]:
    numpy, pandas = sys.modules["numpy"], sys.modules["pandas"]
    dtype = column.dtype
    if isinstance(dtype, numpy.dtype) and dtype.kind in "biuf":
        return column.to_numpy().tolist()
    if isinstance(dtype, numpy.dtype) and dtype.kind == "M":
        return values.iso_dates(column.to_numpy()).tolist()
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _zoned_dates(column)
    if isinstance(dtype, pandas.CategoricalDtype):
        return _by_code(column.cat.codes.to_numpy(), pandas.Series(dtype.categories))
    if dtype.kind == "m" or isinstance(dtype, pandas.PeriodDtype):
        codes, distinct = column.factorize()  # their str() is slow, and they tend to repeat
        return _pick([*map(str, distinct), None], codes)

    objects = numpy.array(column.astype(object), dtype=object)
    objects[numpy.asarray(column.isna())] = None
    return objects.tolist()


def _by_code(codes: Any, categories: Any) -> list[Any]:
    plain = [
        value
        if value is None or isinstance(value, str | int | float | tuple)
        else values.leniently(value)
        for value in _pandas_values(categories)
    ]
    return _pick([*plain, None], codes)


def _pick(choices: list[Any], codes: Any) -> list[Any]:
    """The code of a missing value is -1, so the last choice is None."""
    return list(map(choices.__getitem__, codes.tolist()))


def _zoned_dates(column: Any) -> list[Any]:
    numpy = sys.modules["numpy"]
    local = column.dt.tz_localize(None).to_numpy()
    texts = values.iso_dates(local)
    present = ~numpy.isnat(local)

    utc = column.dt.tz_convert(None).to_numpy()
    seconds = (local[present] - utc[present]) // numpy.timedelta64(1, "s")
    offsets, codes = numpy.unique(seconds, return_inverse=True)
    texts[present] += numpy.array([_offset_text(s) for s in offsets.tolist()], dtype=object)[codes]
    return texts.tolist()


def _offset_text(seconds: int) -> str:
    minutes, second = divmod(abs(seconds), 60)
    text = f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{second:02}" if second else text
