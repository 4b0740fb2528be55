"""Copy this beside your agent's tests. It needs `cellrun` on PATH."""

import re
import secrets
import subprocess
from collections.abc import Iterator

import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="session")
def cellrun_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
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
    """With no variables from other tests. The agent's own Sandbox.create() gets it too."""
    monkeypatch.setenv("E2B_DEBUG", "true")
    monkeypatch.setenv("E2B_SANDBOX_URL", cellrun_url)
    made = Sandbox.create()
    yield made
    for context in made.list_code_contexts():
        made.remove_code_context(context)
