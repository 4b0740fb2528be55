"""Tests that both SDKs work when the address that they are given ends in a slash."""

import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from e2b.sandbox.signature import get_signature

from harness.server import RECENT_NODE
from harness.workspace import checked_workspace

JS_SDK = Path(__file__).parents[1] / "js/node_modules/@e2b/code-interpreter"
PYTHON_CLIENT = """
from e2b_code_interpreter import Sandbox
sandbox = Sandbox.create()
sandbox.files.write("a b", "text")
print(str(sandbox.files.exists("a b")).lower(), str(sandbox.files.exists("none")).lower())
print(sandbox.commands.run("cat 'a b'").stdout, sandbox.run_code("6 * 7").text)
print(sandbox.download_url("a b"))
"""
JAVASCRIPT_CLIENT = f"""
require({str(JS_SDK)!r}).Sandbox.create().then(async (sandbox) => {{
  await sandbox.files.write("a b", "text");
  console.log(`${{await sandbox.files.exists("a b")}} ${{await sandbox.files.exists("none")}}`);
  const command = await sandbox.commands.run("cat 'a b'");
  console.log(command.stdout, (await sandbox.runCode("6 * 7")).text);
  console.log(await sandbox.downloadUrl("a b"));
}});
"""

pytestmark = pytest.mark.parametrize(
    "client",
    [(sys.executable, "-c", PYTHON_CLIENT), (RECENT_NODE, "-e", JAVASCRIPT_CLIENT)],
    ids=["python", "javascript"],
)


def run_client(client, env):
    """Runs the client, checks what it prints, and returns the download URL that it got."""
    done = subprocess.run(client, env=env, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert (lines[:-1], done.returncode) == (["true false", "text 42"], 0), done.stderr
    return lines[-1]


def download(url):
    with urllib.request.urlopen(url) as reply:
        return reply.read()


def test_the_gateway(gateway, client):
    urls = dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL"], gateway.url + "/")
    url = run_client(client, gateway.environment.env | gateway.variables | urls)
    assert ("signature=" in url, download(url)) == (True, b"text")


def test_a_server_with_its_token_in_the_address(build, client):
    with checked_workspace(build, "--token=secret", token="secret") as server:
        urls = dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL"], f"{server.url}/t/secret/")
        url = run_client(client, server.environment.env | urls | {"E2B_DEBUG": "true"})
        # In debug mode the SDKs drop /t/TOKEN from this URL, and have no token to sign it with.
        signature = get_signature("a b", "read", None, "secret")["signature"]
        assert download(f"{url}&signature={urllib.parse.quote(signature)}") == b"text"
