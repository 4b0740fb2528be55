"""Stress tests in which many clients use contexts, files, commands and sandboxes at once.

Every reply is checked. An error is accepted only if a fault that the test injected explains it, so
each test also runs without killing any process. The variable CHAOS_SECONDS sets how long each test
runs. CHAOS_SEED picks another mix of actions.
"""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil
import pytest
from context_actions import act_on_contexts, kill_a_kernel
from faults import Faults
from workspace_actions import act_on_workspace

from harness.client import Client
from harness.gateway import checked_gateway
from harness.waiting import wait_until
from harness.workspace import checked_workspace

SECONDS = float(os.environ.get("CHAOS_SECONDS", 4))
SEED = int(os.environ.get("CHAOS_SEED", 1))
CLIENTS = 8
SANDBOXES = 2

pytestmark = [
    pytest.mark.timeout(SECONDS + 120),
    pytest.mark.parametrize("kills", [False, True], ids=["without-kills", "with-kills"]),
]


@dataclass
class Target:
    """One server that the clients share, on its own or in a sandbox."""

    client: Client
    server_process: psutil.Process | None = None
    faults: Faults = field(default_factory=Faults)
    is_being_killed: bool = False

    def __post_init__(self):
        # The contexts whose first kernel is known to have started. The default JavaScript context
        # is listed too, but starts only with its first cell.
        self.started_ids = {context["id"] for context in self.client.contexts("python")}


def act_on_server(target, generator, tag):
    """Takes one action, and returns whether it was a cell that ran to its end."""
    if generator.random() < 0.3:
        act_on_workspace(target.client, generator, tag)
        return False
    return act_on_contexts(target, generator, tag)


def run_clients(act):
    """Calls `act` over and over in each client's thread, until time is up and a cell has run."""
    deadline = time.monotonic() + SECONDS

    def run_client(number):
        generator, step, finished = random.Random(f"{SEED}-{number}"), 0, 0
        while time.monotonic() < deadline or finished == 0:
            step += 1
            finished += act(generator, f"client{number}-{step}")
        return finished

    with ThreadPoolExecutor(CLIENTS) as pool:
        print("cells that ran to their end:", sum(pool.map(run_client, range(CLIENTS))))


def test_a_server_gives_no_unexplained_error_and_leaks_nothing(build, kills):
    with checked_workspace(build) as server:
        target = Target(server, server.psutil_process)

        def act(generator, tag):
            if kills and generator.random() < 0.02:
                kill_a_kernel(target, generator)
            return act_on_server(target, generator, tag)

        run_clients(act)
        assert server.new_context().run("1").text == "1"

        # A kernel that started while the fork server was dead has a pipe of its own, which the
        # check for leaks would count. A restart replaces that kernel with a fork.
        server.reset()
        for context in server.contexts():
            assert server.call("POST", f"/contexts/{context['id']}/restart").status == 200


def abandon_a_create(gateway, generator):
    connection = gateway.connect()
    connection.request("POST", "/v2/sandboxes", json.dumps({"timeout": 2}), gateway.headers)
    time.sleep(generator.random() / 20)
    connection.close()


def test_a_gateway_gives_no_unexplained_error_and_leaks_nothing(build, kills):
    with checked_gateway(build, "--pool=1") as gateway:

        def create():
            return Target(gateway.sandbox_client(gateway.create_raw(timeout=3600)))

        def kill(target):
            target.is_being_killed = True
            reply = gateway.call("DELETE", f"/sandboxes/{target.client.headers['E2b-Sandbox-Id']}")
            assert reply.status in (204, 404), reply  # Two clients may pick the same one.
            assert target.client.call("GET", "/health").status == 502

        def act(generator, tag):
            slot, chance = generator.randrange(SANDBOXES), generator.random()
            target = targets[slot]
            if chance < 0.02:
                abandon_a_create(gateway, generator)
            elif chance < 0.04 and kills:
                targets[slot] = create()
                kill(target)
            else:
                try:
                    return act_on_server(target, generator, tag)
                except Exception:
                    if not target.is_being_killed:
                        raise
            return False

        targets = [create() for _ in range(SANDBOXES)]
        run_clients(act)
        for target in targets:
            assert target.client.new_context().run("1").text == "1"
        wait_until(
            lambda: all(
                each.status == psutil.CONN_LISTEN
                for each in gateway.psutil_process.net_connections()
            ),
            "every client's connection is closed",
        )
