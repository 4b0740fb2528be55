"""Makes packages importable as soon as a cell has installed them, for example with `!pip install`.

Python looks for site directories and .pth files only when it starts. `shell.Shell` uses this module
to look again after every shell command.
"""

import glob
import importlib
import os
import site
import sys


class SitePackages:
    def __init__(self) -> None:
        self._known_pth_files = self._pth_files()

    @staticmethod
    def _directories() -> list[str]:
        user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        return [path for path in (*user, *site.getsitepackages()) if os.path.isdir(path)]

    def _pth_files(self) -> set[tuple[str, str]]:
        """Returns the directory and the name of every .pth file in the site directories."""
        return {
            (directory, name)
            for directory in self._directories()
            for name in glob.glob("*.pth", root_dir=directory)
        }

    def refresh(self) -> None:
        """Picks up new site directories and .pth files, and clears the import caches."""
        sys.path += [path for path in self._directories() if path not in sys.path]
        for directory, name in sorted(self._pth_files() - self._known_pth_files):
            self._known_pth_files.add((directory, name))
            site.addpackage(directory, name, None)
        importlib.invalidate_caches()
