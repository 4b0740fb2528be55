"""Fixtures for the tests of `cellrun serve --workspace`: files, commands and terminals."""

import tempfile
from pathlib import Path

import pytest

from harness.workspace import checked_workspace


@pytest.fixture(scope="module")
def workspace(build):
    """One workspace server for a whole test file, with small size limits."""
    with checked_workspace(build, "--max-upload-mb=8", "--max-body-mb=4") as running:
        yield running


@pytest.fixture
def files(workspace):
    """The SDK's file system API."""
    return workspace.sdk.files


@pytest.fixture
def commands(workspace):
    """The SDK's commands API."""
    return workspace.sdk.commands


@pytest.fixture
def directory(workspace):
    """A new, empty directory in the workspace's home."""
    return Path(tempfile.mkdtemp(dir=workspace.cwd))
