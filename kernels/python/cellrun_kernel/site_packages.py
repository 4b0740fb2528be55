"""Makes packages that a cell's command has just installed importable."""

import glob
import importlib
import os
import site
import sys


class Installs:
    def __init__(self) -> None:
        self._known = self._path_files()

    @staticmethod
    def _directories() -> list[str]:
        user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        return [path for path in (*user, *site.getsitepackages()) if os.path.isdir(path)]

    def _path_files(self) -> set[tuple[str, str]]:
        return {
            (directory, name)
            for directory in self._directories()
            for name in glob.glob("*.pth", root_dir=directory)
        }

    def refresh(self) -> None:
        """Do what Python does at its start for directories and .pth files that are new."""
        sys.path += [path for path in self._directories() if path not in sys.path]
        for directory, name in sorted(self._path_files() - self._known):
            self._known.add((directory, name))
            site.addpackage(directory, name, None)
        importlib.invalidate_caches()
