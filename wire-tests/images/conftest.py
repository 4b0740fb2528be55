"""Fixtures for the tests of images and of built templates."""

import pytest

from harness.images import import_tar, small_root, temporary_state_dir
from harness.prerequisites import require_root


@pytest.fixture
def state_dir():
    """The path for a state directory of one test alone."""
    require_root()
    with temporary_state_dir() as path:
        yield path


@pytest.fixture
def small_state(build, state_dir):
    """A state directory of one test alone, which has only the image "small"."""
    import_tar(build, state_dir, "small", small_root())
    return state_dir
