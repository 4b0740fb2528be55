"""Sets and restores the environment variables that come with a request, for `kernel.Kernel`."""

import json
import os

# The earlier value of each variable, or None if it was not set.
Saved = dict[bytes, bytes | None]


def apply(variables_json: bytes) -> Saved:
    """Sets the variables in a JSON object, and returns their earlier values for `restore`.

    Names and values are encoded as UTF-8, whatever the locale.
    """
    wanted = {name.encode(): value.encode() for name, value in json.loads(variables_json).items()}
    saved = {name: os.environb.get(name) for name in wanted}
    os.environb.update(wanted)
    return saved


def restore(saved: Saved) -> None:
    """Gives the variables the values that `apply` returned, and unsets those that had none."""
    for name, value in saved.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value
