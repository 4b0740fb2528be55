"""Skips tests whose prerequisites this machine lacks. In CI, such a test fails instead."""

import os

import pytest


def require(is_available, what):
    """Skips the test (or fails it, in CI) unless `is_available`. `what` names the prerequisite."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def require_root():
    require(os.geteuid() == 0, "root")
