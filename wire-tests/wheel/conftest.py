"""Fixtures for the checks of the wheel. `scripts/test wheel` builds it, and runs them as root."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness.installs import ROOT, BareRoot, run


@pytest.fixture(scope="session")
def wheel():
    return Path(os.environ["CELLRUN_WHEEL"])


@pytest.fixture(scope="session")
def scratch():
    """A directory for the session that, unlike pytest's own, every user can enter."""
    with tempfile.TemporaryDirectory(prefix="cellrun-wheel-") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture(scope="session")
def wheelhouse(wheel, scratch):
    """The wheel, all that it depends on, and pip, for installing in a root without a network."""
    directory = scratch / "wheelhouse"
    constraints = ["--constraint", ROOT / "requirements/run.txt"]
    run(sys.executable, "-m", "pip", "download", "--dest", directory, *constraints, wheel, "pip")
    shutil.copy(wheel, directory)
    return directory


@pytest.fixture(scope="session")
def bare(wheelhouse, scratch):
    """The bare root, in which the user has run `pip install --user` in a home of mode 0700."""
    root = BareRoot(scratch / "home", wheelhouse)
    root.pip("install", "--user", "--break-system-packages", root.wheel)
    return root
