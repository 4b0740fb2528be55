"""For tests of users other than root."""

import os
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
        ["cp", "-r", *build.glob("cellrun*"), *(build / name for name in ("python", "bash")), copy],
        check=True,
    )
    packages = next(Path(sys.prefix).parents[1].glob(".venv/lib/*/site-packages"))
    heavy = shutil.ignore_patterns(
        "numpy*", "pandas*", "matplotlib", "pip*", "PIL", "pillow*", "font*", "jedi"
    )
    shutil.copytree(packages, sandbox.root / "packages", ignore=heavy)
    sandbox.env["PYTHONPATH"] = str(sandbox.root / "packages")
    return copy, {"sandbox": sandbox, "env": {"CELLRUN_PYTHON": os.path.realpath(sys.executable)}}
