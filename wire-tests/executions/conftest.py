"""Fixtures for the tests of detached cells and tools."""

import pytest

from harness.gateway import checked_gateway


@pytest.fixture(scope="module")
def gateway(build):
    with checked_gateway(build, "--pool=0") as running:
        yield running


@pytest.fixture
def sandbox(gateway):
    """A Client for a new sandbox that has no network."""
    record = gateway.create_raw(templateID="base", allow_internet_access=False, timeout=300)
    yield gateway.sandbox_client(record)
    gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}")
