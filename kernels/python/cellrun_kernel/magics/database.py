"""The shell's `db`, in which IPython's magics keep values by key.

Only what %store is given goes to disk. It goes where IPython would put it, one pickle for each key,
so other contexts and ipykernel see it too. The rest, such as bookmarks and the history of %cd,
stays in memory, so that a kernel writes no file that a cell has not asked for.
"""

import fnmatch
import os
import pickle
import re
import tempfile
from pathlib import Path
from typing import Any

_STORED_KEY = re.compile(r"autorestore/[^/.][^/]*|stored_aliases")


def _directory() -> Path:
    return Path(os.environ.get("IPYTHONDIR") or "~/.ipython").expanduser() / "profile_default/db"


class Database:
    def __init__(self) -> None:
        self._in_memory: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if not _STORED_KEY.fullmatch(key):
            return self._in_memory[key]
        try:
            return pickle.loads((_directory() / key).read_bytes())
        # Unpickling can raise anything, and %store expects a KeyError for what it cannot restore.
        except Exception as error:
            raise KeyError(key) from error

    def __setitem__(self, key: str, value: Any) -> None:
        if not _STORED_KEY.fullmatch(key):
            self._in_memory[key] = value
            return
        data = pickle.dumps(value)
        path = _directory() / key
        path.parent.mkdir(parents=True, exist_ok=True)
        # Rename a finished file into place, because another context may be reading this key.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            finished = Path(scratch, "value")
            finished.write_bytes(data)
            finished.replace(path)

    def __delitem__(self, key: str) -> None:
        """Removes a key. A missing key is no error, which %rehashx relies on."""
        self._in_memory.pop(key, None)
        if _STORED_KEY.fullmatch(key):
            (_directory() / key).unlink(missing_ok=True)

    def __contains__(self, key: str) -> bool:
        return key in self.keys()

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def keys(self, pattern: str = "*") -> list[str]:
        """Returns the keys that match a glob pattern."""
        directory = _directory()
        on_disk = (str(path.relative_to(directory)) for path in directory.rglob("*"))
        return fnmatch.filter([*self._in_memory, *filter(_STORED_KEY.fullmatch, on_disk)], pattern)
