"""What only some machines have. In CI, a test that lacks it fails."""

import os

import pytest


def require(is_available, what):
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def require_root():
    require(os.geteuid() == 0, "root")
