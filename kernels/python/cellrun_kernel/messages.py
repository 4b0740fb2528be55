"""Publishes Jupyter messages on the iopub channel, for the request that is being served."""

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
    """Encodes a message's content and metadata as JSON, and publishes the message."""
    metadata_json = to_json(metadata) if metadata else b""
    _native.publish(message_type, to_json(content), metadata_json, tuple(map(bytes, buffers)))


def publish_bundle(message_type: str, bundle: dict[str, Any], **content: Any) -> None:
    """Publishes a message whose `data` is a MIME bundle, with `content` as its other members.

    A value in the bundle that cannot be encoded is left out with a warning, and the rest is sent.
    """
    members = {}
    for mime_type, value in bundle.items():
        try:
            members[str(mime_type)] = value if type(value) is Json else to_json(value)
        except Exception as error:
            warn_omitted(mime_type, error)
    rest = {name: to_json(value) for name, value in content.items()}
    _native.publish(message_type, join_members({"data": join_members(members), **rest}), b"", ())


def join_members(members: dict[str, bytes]) -> bytes:
    """Returns a JSON object, given its members' names and their already encoded values."""
    parts = [b"{"]
    for name, value in members.items():
        if len(parts) > 1:
            parts.append(b",")
        parts += (to_json(name), b":", value)
    parts.append(b"}")
    return b"".join(parts)


def warn_omitted(what: str, why: BaseException | str) -> None:
    """Prints one line on the cell's stderr to say which field of a result is left out, and why."""
    if isinstance(why, BaseException):
        try:
            why = f"{type(why).__name__}: {why}"
        except Exception:
            why = type(why).__name__
    line = " ".join(str(why)[:500].split())
    print(f"cellrun: {what} is left out of this result: {line}", file=sys.stderr)
