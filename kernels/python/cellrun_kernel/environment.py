"""Environment variables that hold for one cell."""

import json
import os

Saved = dict[bytes, bytes | None]


def apply(variables_json: bytes) -> Saved:
    """Set the variables, in UTF-8 whatever the locale, and return their earlier values."""
    wanted = {name.encode(): value.encode() for name, value in json.loads(variables_json).items()}
    saved = {name: os.environb.get(name) for name in wanted}
    os.environb.update(wanted)
    return saved


def restore(saved: Saved) -> None:
    for name, value in saved.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value
