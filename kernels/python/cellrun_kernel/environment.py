"""Sets and restores the environment variables that come with a request, for `kernel.Kernel`."""

import json
import os
import time
from collections.abc import Mapping

from cellrun_kernel import _native

# The earlier value of each variable, or None if it was not set.
Saved = dict[bytes, bytes | None]

# Changing a variable searches the whole environment. For more changes than this, it is rebuilt.
_MAX_SINGLE_CHANGES = 100

# Each entry that `_native.replace_environ` has been given. It frees none, so they are reused.
_known_entries: dict[bytes, bytes] = {}


class CellChanges:
    """Tells the variables that cells have changed from those that the kernel was given.

    A saved context holds only the changes. So it has none of its sandbox's secrets, and gets the
    variables of the sandbox in which it is restored.
    """

    def __init__(self) -> None:
        self._given: dict[bytes, bytes] = {}
        self._adopted: Saved = {}

    def start(self) -> None:
        """Takes the present variables to be the given ones. Call it before the first cell."""
        self._given = dict(vars(os.environb)["_data"])

    def give(self, variables_json: bytes) -> None:
        """Sets variables for all later cells, except those that a restored context had changed."""
        for name in apply(variables_json):
            self._given[name] = os.environb[name]
        update(self._adopted)

    def adopt(self, changes: Saved) -> None:
        """Applies the `changes` of a saved context."""
        self._adopted = changes
        update(changes)

    def changes(self) -> Saved:
        names = (self._given.keys() | os.environb.keys()) - {b"PWD"}
        return {n: os.environb.get(n) for n in names if os.environb.get(n) != self._given.get(n)}


def apply(variables_json: bytes) -> Saved:
    """Sets the variables in a JSON object, and returns their earlier values for `restore`.

    Names and values are encoded as UTF-8, whatever the locale.
    """
    wanted = {name.encode(): value.encode() for name, value in json.loads(variables_json).items()}
    saved = {name: os.environb.get(name) for name in wanted}
    update(wanted)
    return saved


def restore(saved: Saved) -> None:
    """Gives the variables the values that `apply` returned, and unsets those that had none."""
    update(saved)


def update(changes: Mapping[bytes, bytes | None]) -> None:
    """Sets each variable, or unsets it if its value is None."""
    if len(changes) > _MAX_SINGLE_CHANGES:
        _rebuild(changes)
    else:
        for name, value in changes.items():
            if value is None:
                os.environb.pop(name, None)
            else:
                os.environb[name] = value
    if b"TZ" in changes:
        time.tzset()


def _rebuild(changes: Mapping[bytes, bytes | None]) -> None:
    """Does what `update` does, in one pass over the environment."""
    entries = [entry for entry in _native.read_environ() if entry.partition(b"=")[0] not in changes]
    # os.environ and os.environb share this dict, and any public way to change it calls setenv.
    python_copy: dict[bytes, bytes] = vars(os.environb)["_data"]
    for name, value in changes.items():
        if value is None:
            python_copy.pop(name, None)
        else:
            python_copy[name] = value
            entries.append(name + b"=" + value)
    _native.replace_environ([_known_entries.setdefault(entry, entry) for entry in entries])
