"""Opens a sandbox's Vite server in Chromium, edits a module, and sees the page change in place.

`scripts/test browser` runs this. Chromium trusts the gateway's CA as a user's browser would.
"""

import subprocess
from pathlib import Path

import pytest

from harness.chromium import chromium
from harness.gateway import checked_gateway
from harness.server import RECENT_NODE
from harness.waiting import wait_until

TOOLS = (Path(__file__).parents[2] / ".tools/browser").resolve()
PAGE = '<body><script type="module" src="/main.js"></script></body>'
MODULE = "document.body.textContent = '%s'; import.meta.hot.accept();"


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
