"""Drives a headless Chromium."""

import contextlib
import json
import os
import subprocess

from websockets.sync.client import connect

from harness.waiting import TIMEOUT_S, wait_until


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
