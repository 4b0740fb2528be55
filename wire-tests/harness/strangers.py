"""For tests of users other than root."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness.needs import need_root
from harness.server import Sandbox


def open_build(build):
    """A copy that another user can run, wherever the checkout is; and the options of its Server."""
    need_root()
    sandbox = Sandbox()
    for directory in (sandbox.root, sandbox.cwd, sandbox.tmp):
        directory.chmod(0o777)
    copy = sandbox.root / "build"
    copy.mkdir()
    subprocess.run(
        [
            "cp",
            "-r",
            *build.glob("cellrun*"),
            *(build / name for name in ("python", "bash", "gateway")),
            copy,
        ],
        check=True,
    )
    packages = next(Path(sys.prefix).parents[1].glob(".venv/lib/*/site-packages"))
    heavy = shutil.ignore_patterns(
        "numpy*", "pandas*", "matplotlib", "pip*", "PIL", "pillow*", "font*", "jedi"
    )
    venv = sandbox.root / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    shutil.copytree(
        packages, next(venv.glob("lib/*/site-packages")), ignore=heavy, dirs_exist_ok=True
    )
    return copy, {"sandbox": sandbox, "env": {"CELLRUN_PYTHON": str(venv / "bin/python")}}
