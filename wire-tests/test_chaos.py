"""A stress test in which many clients run cells and create, fork, restart and kill contexts at
once.

The variable CHAOS_SECONDS sets how long the test runs. CHAOS_SEED picks another mix of actions.
"""

import contextlib
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import Outcome, Stream

SECONDS = float(os.environ.get("CHAOS_SECONDS", 5))
SEED = int(os.environ.get("CHAOS_SEED", 1))
CLIENTS = 8
MAX_CONTEXTS = 10

# Two cells for each language, which print a tag on every line. The first prints `n` lines. The
# second runs until it is stopped.
CELLS = {
    "python": (
        "for _ in range({n}): print('{tag}')",
        "while True: print('{tag}'); __import__('time').sleep(0.002)",
    ),
    "javascript": (
        "for (let i = 0; i < {n}; i++) console.log('{tag}')",
        "console.log('{tag}'); for (;;);",
    ),
    "bash": (
        "for ((i = 0; i < {n}; i++)); do echo {tag}; done",
        "while :; do echo {tag}; sleep 0.002; done",
    ),
}
# The errors that a timeout, or another client's action, may end a cell with.
EXPECTED_ERRORS = {
    "ContextRestarting",
    "ContextDeleted",
    "KernelStartError",
    "ExecutionTimeout",
    "KeyboardInterrupt",
    "Interrupted",
}


class RandomClient:
    """One client that takes random actions. `finished` counts its successful cells."""

    def __init__(self, server, number):
        self.server = server
        self.random = random.Random(f"{SEED}-{number}")
        self.name = f"client{number}"
        self.finished = 0

    def act(self, step):
        """Takes one random action. Deletes become likelier above MAX_CONTEXTS contexts."""
        contexts = self.server.contexts()
        action = self.random.choices(
            ["cell", "endless", "create", "fork", "restart", "interrupt", "delete", "kill"],
            [12, 4, 3, 1, 1, 1, 1 + 9 * (len(contexts) > MAX_CONTEXTS), 0.5],
        )[0]
        if action == "create" or not contexts:
            language = self.random.choice(["python"] * 5 + ["bash"] * 2 + ["javascript"])
            assert self.server.call("POST", "/contexts", {"language": language}).status in (
                200,
                500,
                503,
            )
        elif action == "kill":
            with contextlib.suppress(IndexError, ProcessLookupError):
                os.kill(
                    self.random.choice(self.server.psutil_process.children()).pid, signal.SIGKILL
                )
        elif action in ("cell", "endless"):
            self.run(self.random.choice(contexts), f"{self.name}-{step}", action == "endless")
        else:
            path = f"/contexts/{self.random.choice(contexts)['id']}"
            reply = self.server.call(
                *(("DELETE", path) if action == "delete" else ("POST", f"{path}/{action}"))
            )
            assert reply.status in (200, 400, 404, 500, 503)

    def run(self, context, tag, is_endless):
        lines = self.random.choice([1, 10, 1000])
        body = {
            "code": CELLS[context["language"]][is_endless].format(n=lines, tag=tag),
            "context_id": context["id"],
            "timeout_ms": self.random.randint(1, 100) if is_endless else None,
        }
        try:
            stream = Stream(self.server.connect(), body, {})
        except AssertionError as refusal:
            assert "not found" in str(refusal)  # noqa: PT017
            return
        if self.random.random() < 0.25:
            time.sleep(self.random.random() / 50)
            stream.disconnect()
        else:
            self.check(stream.finish(), f"{tag}\n", None if is_endless else lines)

    def check(self, outcome: Outcome, line, lines):
        """Checks that stdout only repeats `line`, and has all `lines` unless the cell was cut
        short.
        """
        assert (line * (len(outcome.stdout) // len(line) + 1)).startswith(outcome.stdout), outcome
        if outcome.error is None:
            assert outcome.stdout == line * lines
            self.finished += 1
        else:
            assert outcome.error["name"] in EXPECTED_ERRORS, outcome.error


@pytest.mark.timeout(SECONDS + 120)
def test_every_stream_ends_and_holds_only_its_own_output(server):
    deadline = time.monotonic() + SECONDS

    def run_client(number):
        client, step = RandomClient(server, number), 0
        while time.monotonic() < deadline or client.finished == 0:
            client.act(step := step + 1)
        return client.finished

    with ThreadPoolExecutor(CLIENTS) as pool:
        print("cells that ran to their end:", sum(pool.map(run_client, range(CLIENTS))))
    assert server.new_context().run("1").text == "1"
