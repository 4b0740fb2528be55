"""Fixtures for all the wire tests, which drive the built binaries from outside, as a client does.

The server fixtures check at teardown that no descriptor, process or file has leaked. The option
--build names the directory of the binaries.
"""

import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.client import Context  # noqa: E402
from harness.gateway import Gateway  # noqa: E402
from harness.images import import_debian, import_tar, small_root, temporary_state_dir  # noqa: E402
from harness.prerequisites import require_root  # noqa: E402
from harness.server import checked_server  # noqa: E402

# The Java kernel lives only for seconds, so the JVM's optimising compiler gains nothing.
os.environ["JDK_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

# A shell's background job starts with SIGINT ignored, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--build", default="build", help="the directory of the binaries to test")
    parser.addoption("--runtime", help="give every gateway an image, under this OCI runtime")


@pytest.fixture(scope="session")
def build(request):
    """The directory that holds the binaries under test."""
    return Path(request.config.rootpath, request.config.getoption("--build")).resolve()


@pytest.fixture(scope="session")
def state_with_images(build):
    """A state directory that has the images "debian" and "small". Tests may add to it."""
    require_root()
    with temporary_state_dir() as state_dir:
        import_debian(build, state_dir)
        import_tar(build, state_dir, "small", small_root())
        yield state_dir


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


@pytest.fixture(scope="session", autouse=True)
def runtime(request):
    """The value of --runtime, or None."""
    program = request.config.getoption("--runtime")
    if program is not None:
        Gateway.default_variables = {
            "CELLRUN_RUNTIME": program,
            "CELLRUN_IMAGE": "debian",
            "CELLRUN_STATE_DIR": str(request.getfixturevalue("state_with_images")),
        }
    return program


@pytest.fixture
def server(build):
    """A server for one test alone."""
    with checked_server(build) as running:
        yield running


@pytest.fixture(scope="module")
def shared_server(build):
    """One server for a whole test file. Tests that use it may leave behind only their contexts."""
    with checked_server(build) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=["venv", pytest.param("other", marks=pytest.mark.release_only)],
    ids=["locked", "other"],
)
def each_venv_server(request, build):
    """A shared server on each of two sets of Python libraries, so the test runs twice.

    "locked" has the pinned versions. "other" has the versions of requirements/other.in, at the
    other end of each supported range.
    """
    python = request.config.rootpath / ".tools" / request.param / "bin/python"
    with checked_server(build, "--python", python) as running:
        yield running


@pytest.fixture
def python(shared_server):
    """A new context on cellrun's own Python kernel, in the shared server."""
    context = shared_server.new_context()
    yield context
    context.delete()


@pytest.fixture(params=["python", "python3"], ids=["ours", "ipykernel"])
def any_kernel(request, server):
    """An unused Python context. The test runs on cellrun's kernel and again on stock ipykernel."""
    if request.param == "python":
        return Context(server, server.contexts()[0]["id"])
    return server.new_context(language=request.param)
