import pytest

from harness.gateway import checked_gateway


@pytest.fixture(scope="module")
def gateway(build):
    with checked_gateway(build, "--pool=1") as running:
        yield running


@pytest.fixture
def sandbox(gateway):
    with gateway.create() as created:
        yield created
