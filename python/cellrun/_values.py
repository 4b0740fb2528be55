"""The values that pass between a cell and this process: JSON, with {"$bytes": BASE64} for bytes."""

import base64
import contextlib
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import uuid
from typing import Any

_BYTES_KEY = "$bytes"


def _encode_other(value: Any) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return {_BYTES_KEY: base64.b64encode(value).decode()}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | decimal.Decimal | pathlib.PurePath):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump()
    if hasattr(value, "tolist"):  # numpy
        return value.tolist()
    raise TypeError(f"a cell takes JSON values and bytes, not {type(value).__name__}")


def encode(value: object) -> bytes:
    return json.dumps(value, default=_encode_other).encode()


def decode_bytes(value: Any) -> Any:
    """Returns parsed JSON, with bytes in place of each object that stands for them."""
    if isinstance(value, list):
        return [decode_bytes(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and isinstance(value.get(_BYTES_KEY), str):
        with contextlib.suppress(ValueError):
            return base64.b64decode(value[_BYTES_KEY], validate=True)
    return {key: decode_bytes(item) for key, item in value.items()}
