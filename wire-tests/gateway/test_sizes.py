"""Tests of a create call's memoryMB and cpuCount."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.gateway import checked_gateway
from harness.prerequisites import require, require_root
from harness.server import cgroups_of

pytestmark = pytest.mark.release_only  # the sanitizers' own memory would pass the limit


@pytest.fixture(scope="module")
def gateway(build):
    require_root()
    with checked_gateway(build, "--pool=1", "--memory-mb=1024", "--cpus=1.5") as running:
        require("writable cgroup" not in running.log, "a writable cgroup")
        yield running


def cpu_quotas(gateway):
    """Returns the processor limits of all of the gateway's sandboxes, in µs for each 100 ms."""
    names = "cpu.cfs_quota_us", "cpu.max"
    files = [cgroup / name for cgroup in cgroups_of(gateway.process.pid) for name in names]
    return {int(file.read_text().split()[0]) for file in files if file.exists()}


def test_a_smaller_sandbox_has_the_limits_that_it_asked_for(gateway):
    with gateway.create(memory_mb=256, cpu_count=1) as small, gateway.create() as full:
        assert cpu_quotas(gateway) == {100_000, 150_000}
        hog = "len(b'x' * 400_000_000)"
        error = small.run_code(hog).error
        assert (error.name, "256 MiB" in error.value) == ("OutOfMemory", True)
        assert full.run_code(hog).text == "400000000"
        assert small.commands.run("df -m --output=size /").stdout.split()[1] == "128"


def test_sizes_are_clamped_and_each_of_many_creates_gets_its_own(gateway):
    granted = {
        (None, None): (1024, 2),
        (512, None): (512, 2),
        (384, 1): (384, 1),
        (1e12, 64): (1024, 2),
        (1, 0): (128, 2),
    }

    def create(asked):
        path = "/sandboxes/" + gateway.create_raw(memoryMB=asked[0], cpuCount=asked[1])["sandboxID"]
        info = gateway.call("GET", path).json
        gateway.call("DELETE", path)
        return info["memoryMB"], info["cpuCount"]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(create, [*granted] * 2)) == [*granted.values()] * 2


def test_without_a_cgroup_a_small_sandbox_still_has_room_for_numpy(build, tmp_path):
    with checked_gateway(build, "--pool=0", "--cgroup-root", tmp_path) as gateway:
        sandbox = gateway.create(memory_mb=128)
        assert sandbox.get_info().memory_mb == 512
        assert sandbox.run_code("import numpy; numpy.ones(3).size").text == "3"
        assert sandbox.run_code("b'x' * 600_000_000").error.name == "MemoryError"


@pytest.mark.release_only
def test_without_a_cgroup_small_objects_give_a_memory_error_too(build, tmp_path):
    with checked_gateway(build, "--pool=0", "--cgroup-root", tmp_path) as gateway:
        sandbox = gateway.create(memory_mb=512)
        for _ in range(2):
            filled = sandbox.run_code("rows = []\nwhile True: rows.append([len(rows)] * 20)")
            assert filled.error.name == "MemoryError"
            assert sandbox.run_code("del rows; 6 * 7").text == "42"


@pytest.mark.parametrize("body", [{"memoryMB": "512"}, {"cpuCount": -1}])
def test_a_size_that_is_negative_or_no_number_is_refused_by_name(gateway, body):
    reply = gateway.call("POST", "/sandboxes", body)
    assert (reply.status, next(iter(body)) in reply.text) == (400, True)
