"""Tests the sandboxes that no client has yet: how many there are, and what a fault in one does."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.gateway import cell_stdout, checked_gateway
from harness.prerequisites import require
from harness.processes import is_alive, matching, named
from harness.server import TempEnvironment
from harness.waiting import wait_until


def slirp_processes(gateway):
    require("sandboxes have no network" not in gateway.log, "slirp4netns and /dev/net/tun")
    return list(filter(is_alive, named(gateway.psutil_process.children(), "slirp4netns")))


def wait_for_spares(gateway, count):
    """Waits until `count` sandboxes run a server that has started a kernel."""

    def is_ready(process):
        return process.cmdline()[1:2] == ["serve"] and process.children() != []

    wait_until(
        lambda: len(matching(gateway.descendants(), is_ready)) == count, "the spares are ready"
    )


def has_network(sandbox):
    return "tap0" in cell_stdout(sandbox, "import socket; print(socket.if_nameindex())")


@pytest.mark.parametrize("envs", [{}, {"A": "b"}], ids=["plain", "envs"])
def test_spares_whose_network_dies_just_before_a_create_are_not_handed_out(build, envs):
    with checked_gateway(build, "--pool=3") as gateway:
        wait_for_spares(gateway, 3)
        for process in slirp_processes(gateway):
            process.kill()
        record = gateway.create_raw(envVars=envs)
        interfaces = gateway.sandbox_client(record).run("__import__('socket').if_nameindex()")
        assert "tap0" in interfaces.text
        assert "slirp4netns was killed" in gateway.log
        assert "sandbox_network_lost" not in gateway.log


@pytest.mark.release_only
def test_a_spare_whose_network_has_died_is_replaced_without_a_create(build):
    with checked_gateway(build, "--pool=1") as gateway:
        wait_for_spares(gateway, 1)
        [dead] = slirp_processes(gateway)
        dead.kill()
        wait_until(lambda: set(slirp_processes(gateway)) - {dead}, "there is a new spare")
        assert has_network(gateway.create())


def test_a_live_sandbox_outlives_its_network_and_the_loss_is_logged(build):
    with checked_gateway(build, "--pool=0") as gateway:
        sandbox = gateway.create()
        for process in slirp_processes(gateway):
            process.kill()
        line = f"sandbox_network_lost sandbox={sandbox.sandbox_id}"
        wait_until(lambda: line in gateway.log, "the loss is logged")
        assert not has_network(sandbox)


def test_a_create_fails_with_the_cause_if_the_network_always_dies(build, tmp_path):
    broken = tmp_path / "broken"
    wrapper = tmp_path / "slirp4netns"
    wrapper.write_text(
        f'#!/bin/sh\n[ -e {broken} ] || exec {shutil.which("slirp4netns")} "$@"\n'
        "printf 1 >&3; echo out of order >&2; exit 3\n"
    )
    wrapper.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with checked_gateway(build, "--pool=0", env=env) as gateway:
        slirp_processes(gateway)
        broken.touch()
        reply = gateway.call("POST", "/sandboxes", {})
        assert (reply.status, "out of order" in reply.text) == (500, True), reply.text
        broken.unlink()
        assert has_network(gateway.create())


@pytest.mark.parametrize("pool", [0, 2])
@pytest.mark.parametrize("working", ["", "decimal"], ids=["all-fail", "one-works"])
def test_each_preload_that_fails_is_logged_once(build, pool, working):
    environment = TempEnvironment()
    modules = environment.root / "modules"
    modules.mkdir()
    (modules / "raises.py").write_text("raise ValueError('no licence')")
    (modules / "crashes.py").write_text("import os; os.abort()")
    template = {
        "preload": f"raises, absent crashes,{working}",
        "folders": ["modules"],
        "envs": {"PYTHONPATH": str(modules)},
        "pool": pool,
    }
    templates = {"base": template, "code-interpreter-v1": {"pool": 0}}
    with checked_gateway(build, templates=templates, environment=environment) as gateway:
        for _ in range(3):
            gateway.create("base").kill()
        wait_until(lambda: 'preload "crashes"' in gateway.log, lambda: gateway.log)
        sockets = gateway.directory / "sockets"
        wait_until(lambda: len(list(sockets.iterdir())) == pool, "only the pool is left")
        warnings = [line for line in gateway.log.splitlines() if "preload" in line]
        causes = ["ValueError: no licence", "No module named 'absent'", "signal 6"]
        assert len(warnings) == len(causes), warnings
        assert all(map(str.__contains__, warnings, causes)), warnings


@pytest.mark.release_only
def test_the_pool_grows_with_demand_and_shrinks_at_rest(build):
    with checked_gateway(build, "--pool=1") as gateway, ThreadPoolExecutor(4) as clients:
        taken = []

        def count_spares():
            return len(list((gateway.directory / "sockets").iterdir())) - len(taken)

        taken += clients.map(lambda _: gateway.create_raw(), range(8))
        wait_until(lambda: count_spares() > 1, "the pool has grown")

        def has_shrunk_under_light_use():
            if time.monotonic() > taken_at[-1] + 0.7:
                taken.append(gateway.create_raw())
                taken_at.append(time.monotonic())
            return time.monotonic() > taken_at[-1] + 0.5 and count_spares() <= 2

        taken_at = [time.monotonic()]
        wait_until(has_shrunk_under_light_use, "the pool has shrunk")
        wait_until(lambda: count_spares() == 1, "the pool has its usual size")
