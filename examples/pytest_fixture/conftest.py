"""Provides pytest fixtures that run an agent's code on a real cellrun server.

Copy this file into the directory of your agent's tests. `cellrun` must be on PATH.
"""

import re
import secrets
import subprocess
from collections.abc import Iterator

import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="session")
def cellrun_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Starts one server for the whole test session, and yields its URL with the token in it."""
    token = secrets.token_hex()
    home = tmp_path_factory.mktemp("cellrun")
    command = ["cellrun", "serve", "--port", "0", "--cwd", str(home), "--token", token]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = re.search(r"http://\S+", server.stdout.readline())
            assert address, "cellrun did not start; its stderr says why"
            yield f"{address[0]}/t/{token}"
        finally:
            server.terminate()


@pytest.fixture
def sandbox(cellrun_url: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[Sandbox]:
    """Yields a sandbox that has no variables left over from other tests.

    The agent's own calls of Sandbox.create() connect to the same server.
    """
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_SANDBOX_URL", cellrun_url)
    client = Sandbox.create()
    yield client
    for context in client.list_code_contexts():
        client.remove_code_context(context)
