"""Publishing on iopub."""

import sys
from collections.abc import Iterable
from typing import Any

from cellrun_kernel import _native
from cellrun_kernel.json_values import Json, to_json


def publish(
    message_type: str,
    content: dict[str, Any],
    metadata: dict[str, Any] | None = None,
    buffers: Iterable[Any] = (),
) -> None:
    metadata_json = to_json(metadata) if metadata else b""
    _native.publish(message_type, to_json(content), metadata_json, tuple(map(bytes, buffers)))


def publish_bundle(message_type: str, bundle: dict[str, Any], **content: Any) -> None:
    """Publish a MIME bundle. A value that cannot be sent costs only itself."""
    members = {}
    for mime_type, value in bundle.items():
        try:
            members[str(mime_type)] = value if type(value) is Json else to_json(value)
        except Exception as error:
            tell_left_out(mime_type, error)
    rest = {name: to_json(value) for name, value in content.items()}
    _native.publish(message_type, join_members({"data": join_members(members), **rest}), b"", ())


def join_members(members: dict[str, bytes]) -> bytes:
    """The JSON object of values that are JSON already."""
    parts = [b"{"]
    for name, value in members.items():
        parts += (b"," if len(parts) > 1 else b"", to_json(name), b":", value)
    parts.append(b"}")
    return b"".join(parts)


def tell_left_out(what: str, why: BaseException | str) -> None:
    if isinstance(why, BaseException):
        try:
            why = f"{type(why).__name__}: {why}"
        except Exception:
            why = type(why).__name__
    line = " ".join(str(why)[:500].split())
    print(f"cellrun: {what} is left out of this result: {line}", file=sys.stderr)
