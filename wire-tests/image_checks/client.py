"""A user's program on the container's host. Its only settings are its environment variables."""

import os

import httpx
from e2b_code_interpreter import Sandbox

assert os.environ["E2B_VOLUME_API_URL"] == os.environ["E2B_API_URL"]
with Sandbox.create() as sandbox:
    assert sandbox.run_code("6 * 7").text == "42"
    sandbox.files.write("page.txt", "hello")
    server = sandbox.commands.run("python -u -m http.server 8000", background=True)
    next(iter(server))
    for scheme in ("http", "https"):
        assert httpx.get(f"{scheme}://{sandbox.get_host(8000)}/page.txt").text == "hello"
print("the client works")
