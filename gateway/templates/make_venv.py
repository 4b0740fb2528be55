"""Makes the venv of which each sandbox gets a copy. skeleton.c runs this with a template's Python.

    make_venv.py DIRECTORY PATH_IN_SANDBOX [MODULE_TO_PRELOAD...]

The venv is written to DIRECTORY, and will be used at PATH_IN_SANDBOX. It holds no packages of its
own. It imports those of the Python that runs this script, which are read-only in a sandbox, and
`pip install` in a sandbox adds to that sandbox's copy of the venv. cellrun_site.py runs whenever
the venv's Python starts.

The script prints a JSON object for the gateway, with three lists:

    prefixes  the real paths of sys.prefix and sys.base_prefix
    needed    the interpreter and the places of its packages, which sandboxes must also see
    missing   the modules to preload that are not installed
"""

import json
import os
import py_compile
import shutil
import site
import sys
import sysconfig
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import cellrun_bytecode

LAUNCHER = """#!{venv}/bin/python
import sys
from pkgutil import resolve_name
if __name__ == "__main__":
    sys.exit(resolve_name({target!r})())
"""


def find_pip_wheel() -> list[str]:
    """Returns the path of the wheel that ensurepip would install, or an empty list if none exists.

    pip can be imported straight from its wheel, so the wheel need not be installed.
    """
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    places = [Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled), bundled]
    return [str(wheel.resolve()) for place in places for wheel in place.glob("pip-*.whl")][:1]


def has_module(name: str) -> bool:
    """Returns whether a module is installed, without importing the module or its parent packages.

    The code of a template's modules must run only in sandboxes.
    """
    first, *rest = name.split(".")
    try:
        spec = find_spec(first)
    except ValueError:
        return False
    for part in rest:
        if spec is not None and spec.submodule_search_locations is not None:
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec is not None


def write_programs(programs: Path, venv: str, interpreter: Path, version: str) -> None:
    """Fills the venv's bin directory: links to Python, and a launcher for each console script.

    The host's own launchers would start the host's Python, which does not see the packages that
    pip installs in a sandbox.
    """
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


def find_interpreter() -> Path:
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def write_venv(directory: Path, venv: str, host_root: str = "") -> list[str]:
    """Writes the venv, and returns the places of the host's packages.

    A sandbox must see each of those, and the interpreter, at `host_root` followed by its path.
    """
    if not find_spec("IPython"):
        sys.exit(f"install IPython with `{sys.executable} -m pip install ipython`")
    interpreter = Path(f"{host_root}{find_interpreter()}")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    sites = [os.path.realpath(path) for path in user_site + site.getsitepackages()]
    sites = [path for path in dict.fromkeys(sites) if os.path.isdir(path)]
    wheels = [] if find_spec("pip") else find_pip_wheel()  # uv's venvs have no pip

    packages = directory / f"lib/python{version}/site-packages"
    packages.mkdir(parents=True)
    (directory / "lib64").symlink_to("lib")
    # Python and pip allow a user site only in a venv that includes the system's packages.
    (directory / "pyvenv.cfg").write_text(
        f"home = {interpreter.parent}\ninclude-system-site-packages = true\n", "utf-8"
    )
    shutil.copyfile(Path(__file__).with_name("cellrun_site.py"), packages / "cellrun_site.py")
    # A __pycache__ that appeared later would make the packages look changed to the fork server.
    py_compile.compile(
        str(packages / "cellrun_site.py"),
        dfile=f"{venv}/lib/python{version}/site-packages/cellrun_site.py",
        invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH,
    )
    (directory / "system").mkdir()
    (directory / "system/python3").symlink_to(interpreter)
    (packages / "host.pth").write_text(
        "import cellrun_site\n"
        + "".join(f"import site; site.addsitedir({host_root + path!a})\n" for path in sites)
        + "".join(f"import sys; sys.path.append({host_root + path!a})\n" for path in wheels)
    )
    sys.path += wheels  # so that pip's console scripts get launchers too
    write_programs(directory / "bin", venv, interpreter, version)
    return [*sites, *wheels]


def main(directory: Path, venv: str, preload: list[str]) -> None:
    needed = [str(find_interpreter()), *write_venv(directory, venv)]
    prefixes = [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix)]
    missing = [name for name in preload if not has_module(name)]
    cellrun_bytecode.write_missing(preload)
    json.dump({"prefixes": prefixes, "needed": needed, "missing": missing}, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], " ".join(sys.argv[3:]).replace(",", " ").split())
