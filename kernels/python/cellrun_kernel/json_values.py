"""What stands in JSON for a value that JSON has no type for: the `convert` of _native.encode."""

import base64
import datetime
import json
import sys
from typing import Any

from cellrun_kernel import _native
from cellrun_kernel.import_hooks import is_instance

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Json(bytes):
    """A value that is encoded already."""


class NotJson(TypeError):
    pass


def strictly(value: Any) -> object:
    """numpy's values become plain ones, keys strings, and dates ISO. Anything else is NotJson."""
    if isinstance(value, dict):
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


def leniently(value: Any) -> object:
    """As `strictly`, but anything else becomes its str."""
    try:
        return strictly(value)
    except NotJson:
        return str(value)


def for_message(value: Any) -> object:
    """As Jupyter's clients expect: bytes in base64, and other collections as arrays."""
    if type(value) is Json:
        return json.loads(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, set | frozenset | range):
        return list(value)
    return leniently(value)


def to_json(value: object) -> bytes:
    return _native.encode(value, for_message)


def key_text(key: Any) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, tuple):
        return str(tuple(map(_plain, key)))
    key = _plain(key)
    if key is None or isinstance(key, bool):
        return to_json(key).decode()
    return key.isoformat() if isinstance(key, datetime.date | datetime.time) else str(key)


def _plain(value: Any) -> Any:
    return leniently(value) if is_instance(value, "numpy", "generic") else value


def _from_numpy(value: Any) -> object:
    numpy = sys.modules["numpy"]
    kind = value.dtype.kind
    if kind == "M":
        return _iso_dates(numpy.asarray(value))
    if kind in "mcS":  # durations, complex numbers, bytes
        if value.ndim > 0:
            return list(value)
        if kind == "m" and numpy.isnat(value):
            return None
        raise NotJson(str(value.dtype))
    return (value.astype(float) if kind == "f" else value).tolist()


def encode_dates(local: Any, utc: Any = None) -> bytes:
    """A flat datetime64 array as JSON. With the same instants in UTC, each has its offset."""
    unit = sys.modules["numpy"].datetime_data(local.dtype)[0]
    unit = unit if unit in _PER_SECOND else "s" if unit in ("h", "m") else "ns"
    local, utc = (
        b"" if dates is None else dates.astype(f"datetime64[{unit}]", copy=False).tobytes()
        for dates in (local, utc)
    )
    return _native.encode_dates(local, utc, _PER_SECOND[unit])


def _iso_dates(dates: Any) -> object:
    numpy = sys.modules["numpy"]
    if numpy.datetime_data(dates.dtype)[0] in ("Y", "M", "W", "D"):
        return numpy.where(numpy.isnat(dates), None, numpy.datetime_as_string(dates)).tolist()
    texts = json.loads(encode_dates(dates.ravel()))
    return numpy.array(texts, dtype=object).reshape(dates.shape).tolist()
