"""Encodes a pandas or polars DataFrame as the `data` field of a result.

The field is a JSON object that maps each column's label to the values of all its rows. Values are
converted a whole column at a time, for speed.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from cellrun_kernel import _native, json_values
from cellrun_kernel.import_hooks import is_instance
from cellrun_kernel.messages import join_members


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def encode(frame: Any, limit: int) -> bytes:
    """Returns the frame's JSON. Raises BufferError as soon as that must exceed `limit` bytes."""
    rows, width = frame.shape
    if rows * width * len("0,") > limit:
        raise BufferError

    is_pandas = is_instance(frame, "pandas", "DataFrame")
    columns = (column for _, column in frame.items()) if is_pandas else frame.get_columns()
    members = {}
    for label, column in zip(_distinct_labels(frame.columns), columns, strict=True):
        encoded = _encode_pandas_dates(column) if is_pandas else None
        if encoded is None:
            items = _pandas_values(column) if is_pandas else column.to_list()
            encoded = _native.encode(items, json_values.convert_lenient, limit)
        members[label] = encoded
        limit -= len(encoded)
        if limit < 0:
            raise BufferError
    return join_members(members)


def _distinct_labels(labels: Iterable[Any]) -> Iterator[str]:
    """Yields a unique string for each column label.

    A repeated label gets the suffix .1, .2 and so on, skipping any name that another column has.
    """
    texts = [
        str(label) if label is None or isinstance(label, bool) else json_values.key_text(label)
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


def _encode_pandas_dates(column: Any) -> bytes | None:
    """Returns the JSON of a datetime column, or None if the column has another type."""
    if is_instance(column.dtype, "pandas", "DatetimeTZDtype"):
        local, utc = column.dt.tz_localize(None), column.dt.tz_convert(None)
        return json_values.encode_dates(local.to_numpy(), utc.to_numpy())
    if is_instance(column.dtype, "numpy", "dtype") and column.dtype.kind == "M":
        return json_values.encode_dates(column.to_numpy())
    return None


def _pandas_values(column: Any) -> list[Any]:
    """Returns a column's values as a list. A missing value is one that is encoded as null."""
    numpy, pandas = sys.modules["numpy"], sys.modules["pandas"]
    dtype = column.dtype
    if isinstance(dtype, numpy.dtype) and dtype.kind in "biuf":
        return column.to_numpy().tolist()
    if isinstance(dtype, pandas.StringDtype):
        # Missing strings are NaN or NA here, and both are encoded as null.
        return numpy.asarray(column, dtype=object).tolist()
    if isinstance(dtype, pandas.CategoricalDtype):
        return _categorical_values(column.cat.codes.to_numpy(), pandas.Series(dtype.categories))
    if dtype.kind == "m" or isinstance(dtype, pandas.PeriodDtype):
        # Convert each distinct value once, because str() of a duration or a period is slow and the
        # values tend to repeat.
        codes, distinct = column.factorize()
        return _look_up_codes([*map(str, distinct), None], codes)

    objects = numpy.array(column.astype(object), dtype=object)
    objects[numpy.asarray(column.isna())] = None
    return objects.tolist()


def _categorical_values(codes: Any, categories: Any) -> list[Any]:
    """Returns the values of a categorical column, converting each category only once."""
    plain = [
        value
        if value is None or isinstance(value, str | int | float | tuple)
        else json_values.convert_lenient(value)
        for value in _pandas_values(categories)
    ]
    return _look_up_codes([*plain, None], codes)


def _look_up_codes(choices: list[Any], codes: Any) -> list[Any]:
    """Returns the choice for each code. A missing value has code -1, so end `choices` with None."""
    return list(map(choices.__getitem__, codes.tolist()))
