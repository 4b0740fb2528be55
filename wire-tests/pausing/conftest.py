"""Fixtures for the tests of pauses, copies and volumes."""

import pytest

from harness.images import import_tar, small_root, temporary_state_dir
from harness.pausing import TEMPLATES, gateway_on
from harness.prerequisites import require_root


@pytest.fixture(scope="module")
def gateway(build):
    """A gateway with one template of each kind. Its attribute `state_dir` is its own."""
    require_root()
    with temporary_state_dir() as state_dir:
        import_tar(build, state_dir, "small", small_root())
        with gateway_on(build, state_dir, "--save-timeout=3s", kinds=TEMPLATES) as running:
            running.state_dir = state_dir
            yield running


# An image's Python cannot load the sanitizers' build of our module.
@pytest.fixture(params=["base", "disk", pytest.param("image", marks=pytest.mark.release_only)])
def kind(request):
    """The name of a template. The test runs once for each kind."""
    return request.param
