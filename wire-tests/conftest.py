import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.client import Context  # noqa: E402
from harness.server import checked_server  # noqa: E402

# A JVM that lives for seconds gains nothing from its optimising compiler.
os.environ["JDK_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def pytest_addoption(parser):
    parser.addoption("--build", default="build", help="the directory of the binaries to test")


@pytest.fixture(scope="session")
def build(request):
    return Path(request.config.rootpath, request.config.getoption("--build")).resolve()


@pytest.fixture
def server(build):
    with checked_server(build) as running:
        yield running


@pytest.fixture(scope="module")
def shared_server(build):
    """For tests that leave nothing behind but their own contexts."""
    with checked_server(build) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=["venv", pytest.param("other", marks=pytest.mark.release_only)],
    ids=["locked", "other"],
)
def any_stack_server(request, build):
    """A server on the locked libraries, and then one on those of requirements/other.in."""
    python = request.config.rootpath / ".tools" / request.param / "bin/python"
    with checked_server(build, "--python", python) as running:
        yield running


@pytest.fixture
def python(shared_server):
    """A fresh context on our own kernel."""
    context = shared_server.new_context()
    yield context
    context.delete()


@pytest.fixture(params=["python", "python3"], ids=["ours", "ipykernel"])
def any_kernel(request, server):
    """A fresh context on our own kernel, and then one on stock ipykernel."""
    if request.param == "python":
        return Context(server, server.contexts()[0]["id"])
    return server.new_context(language=request.param)
