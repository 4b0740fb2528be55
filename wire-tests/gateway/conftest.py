"""Fixtures for the tests of `cellrun gateway`."""

import pytest

from harness.gateway import checked_gateway


@pytest.fixture(scope="module")
def gateway(build):
    """One gateway for a whole test file."""
    with checked_gateway(build, "--pool=1") as running:
        yield running


@pytest.fixture
def sandbox(gateway):
    """A new sandbox, as an SDK object. It is killed after the test."""
    with gateway.create() as created:
        yield created


@pytest.fixture(autouse=True)
def private_state_dir(monkeypatch, tmp_path):
    """Keeps a gateway that is started without the harness out of the real home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))
