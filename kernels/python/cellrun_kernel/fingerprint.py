"""How the server can tell that a template's modules are no longer the installed ones."""

import os
import site
import sys


def _modified_ns(directory: str) -> int:
    try:
        return os.stat(directory).st_mtime_ns
    except OSError:
        return 0


class Stamps:
    """Make it before importing anything: an install that runs meanwhile must count as later."""

    def __init__(self) -> None:
        self._site = {*site.getsitepackages(), site.getusersitepackages()}
        self._times = {path: _modified_ns(path) for path in {*sys.path, *self._site}}

    def report(self) -> dict[str, str]:
        """The modification time of each directory that installers write to, or that we import from.

        Installing or removing a package changes its directory's time.
        """
        used = set(self._site)
        for name, module in list(sys.modules.items()):
            if "." not in name and (file := getattr(module, "__file__", None)):
                home = os.path.dirname(file)
                used.add(os.path.dirname(home) if hasattr(module, "__path__") else home)
        return {path: str(time) for path, time in self._times.items() if path in used}
