"""Makes the venv that each sandbox gets a copy of. The gateway runs this with a template's Python.

    make_venv.py DIRECTORY PATH_IN_SANDBOX

The venv holds no packages. It sees those of this Python, which are read-only in a sandbox, and pip
installs into it. What the gateway must know of this Python is printed as JSON.
"""

import json
import os
import site
import sys
from importlib.metadata import entry_points
from pathlib import Path

LAUNCHER = """#!{venv}/bin/python
import sys
from pkgutil import resolve_name
if __name__ == "__main__":
    sys.exit(resolve_name({target!r})())
"""


def main(directory: Path, venv: str) -> None:
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    sites = [os.path.realpath(path) for path in user_site + site.getsitepackages()]
    sites = [path for path in dict.fromkeys(sites) if os.path.isdir(path)]

    packages = directory / f"lib/python{version}/site-packages"
    packages.mkdir(parents=True)
    (directory / "lib64").symlink_to("lib")
    (directory / "pyvenv.cfg").write_text(
        f"home = {interpreter.parent}\ninclude-system-site-packages = false\n", "utf-8"
    )
    (packages / "host.pth").write_text(
        "".join(f"import site; site.addsitedir({path!a})\n" for path in sites)
    )

    # The host's own launchers would start the host's Python, which does not see what pip adds.
    programs = directory / "bin"
    programs.mkdir()
    for entry in entry_points(group="console_scripts"):
        launcher = programs / Path(entry.name).name
        launcher.write_text(
            LAUNCHER.format(venv=venv, target=f"{entry.module}:{entry.attr}"), "utf-8"
        )
        launcher.chmod(0o755)
    for name in ("python", "python3", f"python{version}"):
        (programs / name).unlink(missing_ok=True)
        (programs / name).symlink_to(interpreter)

    prefixes = [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix)]
    json.dump({"prefixes": prefixes, "needed": [str(interpreter), *sites]}, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
