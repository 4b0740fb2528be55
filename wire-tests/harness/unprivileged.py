"""Prepares a build that a user other than root can run, for the tests that drop privileges."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness.prerequisites import require_root
from harness.server import TempEnvironment


def copy_build_for_other_user(build):
    """Copies the binaries and a small venv to a directory that every user can read.

    The checkout itself may be closed to other users. Returns the copy's path, and the keyword
    arguments that make a Server or a Gateway use the copy. Needs root.
    """
    require_root()
    environment = TempEnvironment()
    for directory in (environment.root, environment.cwd, environment.tmp):
        directory.chmod(0o777)
    copy = environment.root / "build"
    copy.mkdir()
    subprocess.run(
        [
            "cp",
            "-r",
            *build.glob("cellrun*"),
            *(build / name for name in ("python", "bash", "javascript", "gateway")),
            copy,
        ],
        check=True,
    )
    packages = next(Path(sys.prefix).parents[1].glob(".venv/lib/*/site-packages"))
    large_packages = shutil.ignore_patterns(
        "numpy*", "pandas*", "matplotlib", "pip*", "PIL", "pillow*", "font*", "jedi"
    )
    venv = environment.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    shutil.copytree(
        packages, next(venv.glob("lib/*/site-packages")), ignore=large_packages, dirs_exist_ok=True
    )
    return copy, {"environment": environment, "env": {"CELLRUN_PYTHON": str(venv / "bin/python")}}
