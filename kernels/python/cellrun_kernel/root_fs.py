"""Carries what a shared fork server's imports have written over to each sandbox.

A library may write a cache or make a temporary directory when it is imported, and count on finding
that later. The shared fork server and each sandbox have a root file system of their own.
"""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

_MAX_BYTES = 4 * 1024 * 1024  # each sandbox pays for its copy with memory


class _Entry(NamedTuple):
    path: str
    info: os.stat_result
    contents: bytes  # of a file, or the target of a link


def is_on_root_fs(path: str) -> bool:
    """Returns whether `path` exists, and is on the root file system, which alone is writable."""
    return os.path.exists(path) and os.stat(path).st_dev == os.stat("/").st_dev


def _walk(directory: str, device: int) -> Iterator[tuple[str, os.stat_result]]:
    """Yields what is below `directory` on that device, with each directory before its contents."""
    for entry in list(os.scandir(directory)):
        info = entry.stat(follow_symlinks=False)
        if info.st_dev == device:
            yield entry.path, info
            if stat.S_ISDIR(info.st_mode):
                yield from _walk(entry.path, device)


class RootFsChanges:
    """Create this before the imports, and call `record_changes` after them."""

    def __init__(self) -> None:
        self._device = os.stat("/").st_dev
        self._before = {path: info.st_ctime_ns for path, info in _walk("/", self._device)}
        self._changed: list[_Entry] = []

    def record_changes(self) -> None:
        """Reads what is new or changed. Raises OSError if that cannot be copied."""
        after = dict(_walk("/", self._device))
        if removed := self._before.keys() - after.keys():
            raise OSError(f"the imports removed {min(removed)}")
        if names := os.listdir("/dev/shm"):
            raise OSError(f"the imports wrote /dev/shm/{min(names)}")
        total_bytes = 0
        for path, info in after.items():
            if self._before.get(path) == info.st_ctime_ns:
                continue
            total_bytes += info.st_size
            if total_bytes > _MAX_BYTES:
                raise OSError(f"the imports wrote over {_MAX_BYTES >> 20} MiB, with {path}")
            if stat.S_ISREG(info.st_mode):
                with open(path, "rb") as file:
                    self._changed.append(_Entry(path, info, file.read()))
            elif stat.S_ISLNK(info.st_mode):
                self._changed.append(_Entry(path, info, os.readlink(os.fsencode(path))))
            elif not stat.S_ISDIR(info.st_mode):
                raise OSError(f"the imports made the special file {path}")
            elif path not in self._before:
                self._changed.append(_Entry(path, info, b""))

    def write_changes(self) -> None:
        """Repeats the recorded changes in the root file system that this process has now."""
        for path, info, contents in self._changed:
            if stat.S_ISLNK(info.st_mode):
                os.symlink(contents, path)
                continue
            if stat.S_ISDIR(info.st_mode):
                os.makedirs(path, exist_ok=True)
            else:
                with open(path, "wb") as file:
                    file.write(contents)
                os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
            os.chmod(path, stat.S_IMODE(info.st_mode))
