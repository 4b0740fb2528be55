"""Converts Python values that JSON has no type for, such as dates and numpy arrays.

`_native.encode` encodes the basic types itself, and calls one of the `convert_*` functions here to
get a replacement for any other value.
"""

import base64
import datetime
import json
import sys
from typing import Any

from cellrun_kernel import _native
from cellrun_kernel.import_hooks import is_instance

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Json(bytes):
    """Bytes that already hold encoded JSON."""


class NotJson(TypeError):
    """Raised for a value that has no faithful JSON form."""


def convert_strict(value: Any) -> object:
    """Returns a replacement for a value, or raises NotJson if there is no faithful one.

    numpy values become plain Python values, dict keys become strings, dates and times become ISO
    8601 strings, and pandas's missing values become None.
    """
    if isinstance(value, dict):
        # The encoder writes these keys itself, which is much faster than `key_text`.
        if type(value) is not dict and set(map(type, value)) in ({int}, {str}):
            return dict(value.items())
        converted = {key_text(key): item for key, item in value.items()}
        if len(converted) < len(value):
            raise NotJson("two keys have the same text")
        return converted
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NaT or value is pandas.NA):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if is_instance(value, "numpy", "generic") or is_instance(value, "numpy", "ndarray"):
        return _from_numpy(value)
    raise NotJson(type(value).__name__)


def convert_lenient(value: Any) -> object:
    """Returns what `convert_strict` does, or the value's str() where that would raise NotJson."""
    try:
        return convert_strict(value)
    except NotJson:
        return str(value)


def convert_for_message(value: Any) -> object:
    """Converts a value as Jupyter clients expect: bytes to base64, and sets and ranges to lists.

    Any other value is converted by `convert_lenient`.
    """
    if type(value) is Json:
        return json.loads(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, set | frozenset | range):
        return list(value)
    return convert_lenient(value)


def to_json(value: object) -> bytes:
    """Encodes a value as JSON for a Jupyter message."""
    return _native.encode(value, convert_for_message)


def key_text(key: Any) -> str:
    """Returns the string that represents a dict key or a column label in a JSON object."""
    if isinstance(key, str):
        return key
    if isinstance(key, tuple):
        return str(tuple(map(_unwrap_numpy_scalar, key)))
    key = _unwrap_numpy_scalar(key)
    if key is None or isinstance(key, bool):
        return to_json(key).decode()
    return key.isoformat() if isinstance(key, datetime.date | datetime.time) else str(key)


def _unwrap_numpy_scalar(value: Any) -> Any:
    return convert_lenient(value) if is_instance(value, "numpy", "generic") else value


def _from_numpy(value: Any) -> object:
    """Returns a numpy array or scalar as Python lists and scalars, or raises NotJson."""
    numpy = sys.modules["numpy"]
    kind = value.dtype.kind
    if kind == "M":
        return _iso_dates(numpy.asarray(value))
    # Durations, complex numbers and bytes have no JSON form, except that NaT is null.
    if kind in "mcS":
        if value.ndim > 0:
            return list(value)
        if kind == "m" and numpy.isnat(value):
            return None
        raise NotJson(str(value.dtype))
    return (value.astype(float) if kind == "f" else value).tolist()


def encode_dates(local: Any, utc: Any = None) -> bytes:
    """Encodes a one-dimensional datetime64 array as a JSON array of ISO 8601 strings.

    If `utc` holds the same instants in UTC, each string ends with its UTC offset.
    """
    unit = sys.modules["numpy"].datetime_data(local.dtype)[0]
    if unit in ("h", "m"):
        unit = "s"
    elif unit not in _TICKS_PER_SECOND:
        unit = "ns"
    local, utc = (
        b"" if dates is None else dates.astype(f"datetime64[{unit}]", copy=False).tobytes()
        for dates in (local, utc)
    )
    return _native.encode_dates(local, utc, _TICKS_PER_SECOND[unit])


def _iso_dates(dates: Any) -> object:
    """Returns a datetime64 array of any shape as nested lists of ISO strings, with None for NaT."""
    numpy = sys.modules["numpy"]
    if numpy.datetime_data(dates.dtype)[0] in ("Y", "M", "W", "D"):
        return numpy.where(numpy.isnat(dates), None, numpy.datetime_as_string(dates)).tolist()
    texts = json.loads(encode_dates(dates.ravel()))
    return numpy.array(texts, dtype=object).reshape(dates.shape).tolist()
