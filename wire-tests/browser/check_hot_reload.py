"""Opens a sandbox's Vite server in Chromium, edits a module, and sees the page change in place.

`scripts/test browser` runs this. Chromium trusts the gateway's CA as a user's browser would.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from websockets.sync.client import connect

from harness.gateway import checked_gateway
from harness.server import RECENT_NODE
from harness.waiting import TIMEOUT_S, wait_until

TOOLS = (Path(__file__).parents[2] / ".tools/browser").resolve()
PAGE = '<body><script type="module" src="/main.js"></script></body>'
MODULE = "document.body.textContent = '%s'; import.meta.hot.accept();"


@contextlib.contextmanager
def chromium(home, url):
    """Opens `url`, and yields a function that evaluates JavaScript in the page."""
    command = ["chromium", "--headless", "--disable-gpu", "--disable-background-networking"]
    command += ["--remote-debugging-port=0", f"--user-data-dir={home}/profile", url]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    port_file = home / "profile/DevToolsActivePort"
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as browser:
        try:
            wait_until(lambda: port_file.exists() and port_file.read_text(), "Chromium listens")
            port, path = port_file.read_text().split()
            with connect(f"ws://127.0.0.1:{port}{path}") as devtools:
                yield page_evaluator(devtools)
        finally:
            browser.terminate()


def page_evaluator(devtools):
    def call(method, session=None, **params):
        message = {"id": 1, "method": method, "params": params}
        devtools.send(json.dumps(message | ({"sessionId": session} if session else {})))
        while "id" not in (reply := json.loads(devtools.recv(TIMEOUT_S))):
            pass
        return reply.get("result", {})

    def pages():
        return [t for t in call("Target.getTargets")["targetInfos"] if t["type"] == "page"]

    wait_until(pages, "Chromium has a page")
    session = call("Target.attachToTarget", targetId=pages()[0]["targetId"], flatten=True)

    def evaluate(expression):
        outcome = call("Runtime.evaluate", session["sessionId"], expression=expression)
        return outcome.get("result", {}).get("value")

    return evaluate


def trust_in_chromium(home, ca):
    (database := home / ".pki/nssdb").mkdir(parents=True)
    certutil = ["certutil", "-d", f"sql:{database}"]
    subprocess.run([*certutil, "-N", "--empty-password"], check=True)
    subprocess.run([*certutil, "-A", "-n", "cellrun", "-t", "C,,", "-i", ca], check=True)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_vite_updates_the_page_without_reloading_it(build, tmp_path, scheme):
    templates = {"vite": {"folders": [str(TOOLS)], "pool": 0}}
    with checked_gateway(build, "--pool=0", "--node", RECENT_NODE, templates=templates) as gateway:
        trust_in_chromium(tmp_path, Path(gateway.variables["SSL_CERT_FILE"]).with_name("ca.pem"))
        sandbox = gateway.create("vite")
        sandbox.files.write("app/index.html", PAGE)
        sandbox.files.write("app/main.js", MODULE % "before")
        vite = sandbox.commands.run(f"{TOOLS}/node_modules/.bin/vite app", background=True)
        assert any("ready" in (stdout or "") for stdout, _, _ in vite)

        with chromium(tmp_path, f"{scheme}://{sandbox.get_host(5173)}/") as evaluate:
            wait_until(lambda: evaluate("document.body.textContent") == "before", "the page loads")
            evaluate("window.mark = 'kept'")

            def has_updated():
                # The edit is repeated, because Vite's WebSocket may connect after the first one.
                sandbox.files.write("app/main.js", MODULE % "after")
                return evaluate("document.body.textContent") == "after"

            wait_until(has_updated, "the module is replaced")
            assert evaluate("window.mark") == "kept"
