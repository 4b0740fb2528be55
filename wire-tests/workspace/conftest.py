import tempfile
from pathlib import Path

import pytest

from harness.workspace import checked_workspace


@pytest.fixture(scope="module")
def workspace(build):
    with checked_workspace(build, "--max-upload-mb=8", "--max-body-mb=4") as running:
        yield running


@pytest.fixture
def files(workspace):
    return workspace.sdk.files


@pytest.fixture
def commands(workspace):
    return workspace.sdk.commands


@pytest.fixture
def directory(workspace):
    """An empty directory in the home."""
    return Path(tempfile.mkdtemp(dir=workspace.cwd))
