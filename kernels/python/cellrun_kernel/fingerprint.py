"""Lets the cellrun server detect that the fork server's imported modules are out of date.

Installing or removing a package changes the modification time of the directory that holds it. The
fork server reports those times when it is ready, and the server compares them with the current
ones.
"""

import os
import site
import sys

_MAX_EDITABLE_FILES = 200  # each is checked at the start of every sandbox


def modified_ns(path: str) -> int:
    """Returns the modification time in nanoseconds, or 0 if it cannot be read."""
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


class Fingerprint:
    """The modification times of the import directories, at the moment this object was created.

    Create it before importing anything, so that an install during the imports counts as a change.
    """

    def __init__(self) -> None:
        self._site_directories = {*site.getsitepackages(), site.getusersitepackages()}
        self._modified_times = {
            path: modified_ns(path) for path in {*sys.path, *self._site_directories}
        }

    def report(self) -> dict[str, str]:
        """Returns the recorded time, as decimal text, of each directory that matters.

        Those are the site directories, which installers write to, and every directory that a
        top-level module has been imported from.
        """
        used = set(self._site_directories)
        for name, module in list(sys.modules.items()):
            if "." not in name and (file := getattr(module, "__file__", None)):
                directory = os.path.dirname(file)
                used.add(os.path.dirname(directory) if hasattr(module, "__path__") else directory)
        return {path: str(time) for path, time in self._modified_times.items() if path in used}

    def report_editable_files(self, preloaded: list[str]) -> dict[str, str]:
        """Returns the present time of the imported files that someone may edit in place.

        Those are the preloaded modules' own files, and any that no installer manages.
        """
        managed = (os.path.dirname(os.__file__), os.path.dirname(__file__))
        managed_parts = ("/site-packages/", "/dist-packages/")
        files = [
            file
            for name, module in list(sys.modules.items())
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
            if name in preloaded
            or not (file.startswith(managed) or any(part in file for part in managed_parts))
        ]
        return {file: str(modified_ns(file)) for file in files[:_MAX_EDITABLE_FILES]}
