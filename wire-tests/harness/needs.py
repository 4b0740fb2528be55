"""What only some machines have. In CI, a test that lacks it fails."""

import os

import pytest


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def need_root():
    need(os.geteuid() == 0, "root")
