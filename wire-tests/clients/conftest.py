"""Fixtures for the tests of MCP and of Jupyter's API."""

import pytest

from harness.gateway import checked_gateway
from harness.jupyter import Jupyter
from harness.server import checked_server

TOKEN = "the-token"


@pytest.fixture(scope="module")
def gateway(build):
    with checked_gateway(build, "--pool=1") as running:
        yield running


@pytest.fixture(scope="module")
def guarded_server(build):
    with checked_server(build, env={"CELLRUN_TOKEN": TOKEN}, token=TOKEN) as running:
        yield running


@pytest.fixture(params=["server", "gateway"])
def jupyter(request):
    """Jupyter's API on a server, and then on a gateway."""
    if request.param == "server":
        return Jupyter(request.getfixturevalue("guarded_server").port, TOKEN)
    gateway = request.getfixturevalue("gateway")
    return Jupyter(gateway.port, gateway.key)


@pytest.fixture
def kernel(jupyter):
    """The id of a new Python kernel."""
    kernel_id = jupyter.new_kernel()
    yield kernel_id
    jupyter.call("DELETE", f"/api/kernels/{kernel_id}")
