"""What outlives the gateway: stops, kills, power cuts, full disks, and earlier formats."""

import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest
from e2b import SandboxException, Volume, VolumeException

from harness.gateway import command_stdout
from harness.images import extract_fixture, stored_names
from harness.pausing import (
    TEMPLATES,
    connect,
    create_volume,
    first_stderr,
    gateway_on,
    has_no_orphans,
    info,
    log_of,
    select,
)
from harness.prerequisites import require
from harness.waiting import wait_until
from harness.workload import Workload


def states(gateway):
    return {item["sandboxID"]: item["state"] for item in gateway.call("GET", "/sandboxes").json}


def manage(build, state_dir, *arguments):
    command = [build / "cellrun", *arguments, f"--state-dir={state_dir}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.release_only
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "kill"])
def test_paused_sandboxes_come_back_under_the_same_ids_and_tokens(build, small_state, ending):
    records, contexts = [], []
    with gateway_on(build, small_state, kinds=TEMPLATES) as gateway:
        for kind in ("base", "disk", "image"):
            records.append(
                gateway.create_raw(templateID=kind, envVars={"A": "ü"}, metadata={"m": "\0"})
            )
            sandbox = connect(gateway, records[-1]["sandboxID"])
            contexts.append(sandbox.create_code_context(cwd="/tmp"))
            sandbox.run_code("x = 6; numbers = (n for n in [])", context=contexts[-1])
            sandbox.files.write("note", kind)
            sandbox.pause()
        gateway.stop(ending)

    with gateway_on(build, small_state, kinds=TEMPLATES) as gateway:
        assert states(gateway) == {record["sandboxID"]: "paused" for record in records}
        for record, context in zip(records, contexts, strict=True):
            shown = info(gateway, record["sandboxID"])
            assert ("the gateway" in shown["processesDropped"], shown["metadata"]) == (
                True,
                {"m": "\0"},
            )
            assert "processes were dropped" in log_of(gateway, record["sandboxID"])
            reply = gateway.call("POST", f"/sandboxes/{record['sandboxID']}/connect", {})
            assert (reply.status, json.loads(reply.text) | {"domain": record["domain"]}) == (
                201,
                record,
            )
            assert gateway.sandbox_client(record).run("1").text == "1"

            sandbox = connect(gateway, record["sandboxID"])
            stderr = first_stderr(sandbox, context=context)
            assert ("processes ended" in stderr, "without numbers" in stderr) == (True, True)
            outcome = sandbox.run_code(
                "import os; x, os.getcwd(), os.environ['A']", context=context
            )
            assert (outcome.text, sandbox.files.read("note")) == (
                "(6, '/tmp', 'ü')",
                record["templateID"],
            )
            sandbox.kill()
        assert (has_no_orphans(small_state), select(small_state, "SELECT id FROM paused")) == (
            True,
            [],
        )


def test_a_stop_pauses_the_sandboxes_that_have_auto_pause_and_ends_the_others(build, state_dir):
    with gateway_on(build, state_dir) as gateway:
        kept = gateway.create("base", lifecycle={"on_timeout": "pause", "auto_resume": True})
        kept.run_code("x = 6")
        gateway.create("base")
        resumed = gateway.create("base")
        resumed.pause()
        resumed.connect()
    with gateway_on(build, state_dir) as gateway:
        assert states(gateway) == {kept.sandbox_id: "paused"}
        sandbox = connect(gateway, kept.sandbox_id)
        assert sandbox.run_code("x * 7").text == "42"
        sandbox.files.write("unsaved", "")
        gateway.stop(signal.SIGKILL)
    with gateway_on(build, state_dir) as gateway:
        assert "the state of its last pause" in first_stderr(connect(gateway, kept.sandbox_id))


@pytest.mark.release_only
def test_files_come_back_without_their_template_and_whatever_became_of_python(build, small_state):
    with gateway_on(build, small_state, kinds=TEMPLATES) as gateway:
        damaged, broken, of_image = map(gateway.create, ("disk", "base", "image"))
        for sandbox in (damaged, broken, of_image):
            sandbox.run_code("x = 6")
            sandbox.files.write("note", "text")
        broken.commands.run(
            "cd /opt/sandbox/venv/lib/*/site-packages; echo 'raise OSError' >IPython.py"
        )
        for sandbox in (damaged, broken, of_image):
            sandbox.pause()
    [layer] = select(small_state, f"SELECT layer FROM paused WHERE id = '{damaged.sandbox_id}'")
    [saved] = small_state.glob(f"images/layers/{layer}/root/var/tmp/.cellrun-contexts/*")
    saved.write_bytes(saved.read_bytes()[:-3])
    assert manage(build, small_state, "images", "remove", "small").returncode == 0

    with gateway_on(build, small_state) as gateway:
        damaged, broken, of_image = (
            connect(gateway, s.sandbox_id) for s in (damaged, broken, of_image)
        )
        assert {sandbox.files.read("note") for sandbox in (damaged, broken, of_image)} == {"text"}
        assert "its end is missing" in first_stderr(damaged)
        assert of_image.run_code("x * 7").text == "42"


def test_a_paused_sandbox_is_deleted_after_its_retention(build, state_dir):
    with gateway_on(build, state_dir) as gateway:
        ids = [
            gateway.create_raw(pausedRetentionSeconds=hours * 3600)["sandboxID"] for hours in (1, 3)
        ]
        for sandbox_id in ids:
            gateway.call("POST", f"/sandboxes/{sandbox_id}/pause", {})
    two_hours_earlier = "json_set(record, '$.retention_start_unix_ms', (record ->> 'retention_start_unix_ms') - 7200000)"
    select(state_dir, f"UPDATE paused SET record = {two_hours_earlier}")
    with gateway_on(build, state_dir) as gateway:
        assert states(gateway) == {ids[1]: "paused"}
        wait_until(lambda: has_no_orphans(state_dir), "its files are removed")


def test_only_the_holder_of_the_state_directory_keeps_things_for_good(build, state_dir):
    with gateway_on(build, state_dir) as holder:
        kept = holder.create("base")
        kept.pause()
        with gateway_on(build, state_dir) as other:
            assert ("another gateway holds" in other.log, states(other)) == (True, {})
            other.create("base").pause()
            create_volume(other, "temporary")
            assert len(states(other)) == len(states(holder)) == 1
        assert select(state_dir, "SELECT id FROM paused UNION SELECT id FROM volumes") == [
            kept.sandbox_id
        ]
        assert has_no_orphans(state_dir)


def test_the_command_line_lists_and_removes_things_beside_a_running_gateway(build, state_dir):
    def rows(subject):
        return [line.split() for line in manage(build, state_dir, subject).stdout.splitlines()[1:]]

    assert [rows(subject) for subject in ("sandboxes", "templates", "volumes")] == [[], [], []]
    with gateway_on(build, state_dir) as gateway:
        create_volume(gateway, "Data").write_file("file", bytes(7_000_000))
        sandbox = gateway.create("base", volume_mounts={"/data": "Data"})
        sandbox.commands.run("head -c 20000000 /dev/zero >file")
        sandbox.create_snapshot("work")
        sandbox.pause()
        [paused], [template], [volume] = map(rows, ("sandboxes", "templates", "volumes"))
        assert (paused[:3], template[::2][:2], volume[0]) == (
            [sandbox.sandbox_id, "paused", "base"],
            ["work", "snapshot"],
            "Data",
        )
        assert [round(float(row[3]) - 0.4) for row in (paused, template, volume)] == [20, 20, 7]

        assert "kill it first" in manage(build, state_dir, "volumes", "remove", "Data").stderr
        assert manage(build, state_dir, "sandboxes", "remove", sandbox.sandbox_id).returncode == 0
        assert states(gateway) == {}
        wait_until(
            lambda: manage(build, state_dir, "volumes", "remove", "Data").returncode == 0,
            "the volume is free",
        )
        assert [
            manage(build, state_dir, "templates", "remove", "Work").returncode for _ in "ab"
        ] == [0, 1]
        assert (Volume.list(**gateway.options), stored_names(state_dir, "layers")) == ([], [])


@pytest.mark.release_only
def test_a_gateway_that_is_killed_at_any_time_loses_nothing_that_it_acknowledged(build, state_dir):
    def work():
        with contextlib.suppress(Exception):
            while True:
                workload.run_round(gateway)

    workload = Workload()
    delays = random.Random(int(os.environ.get("SEED", "1")))
    with gateway_on(build, state_dir) as gateway:
        workload.begin(gateway)
    for _ in range(int(os.environ.get("ROUNDS", "4"))):
        with gateway_on(build, state_dir) as gateway:
            workload.check(gateway, state_dir)
            gateway.options["retries"] = 0
            worker = threading.Thread(target=work)
            worker.start()
            time.sleep(delays.uniform(0.1, 0.5))  # picks the point of the kill
            gateway.stop(signal.SIGKILL)
            worker.join()
    with gateway_on(build, state_dir) as gateway:
        workload.check(gateway, state_dir)


@pytest.fixture
def disk(state_dir):
    """A small ext4 file system. `disk.cut_power()` makes it lose all that was not synced."""
    require(shutil.which("mkfs.ext4") and Path("/dev/loop-control").exists(), "loop devices")

    class Disk:
        path = state_dir.with_name("disk")
        file = state_dir.with_name("disk.ext4")

        def mount(self):
            self.path.mkdir()
            subprocess.run(["mount", "-o", "loop", self.file, self.path], check=True)

        def unmount(self):
            wait_until(
                lambda: subprocess.run(["umount", self.path]).returncode == 0, "the disk is free"
            )
            # Removing the directory detaches the mount in other tests' namespaces too.
            self.path.rmdir()
            # A dying sandbox can keep the file system, which a new mount would share.
            devices = ["losetup", "--associated", self.file]
            wait_until(lambda: not subprocess.check_output(devices), "its loop device is gone")

        def cut_power(self):
            ext4_shutdown, without_flush = 0x8004587D, struct.pack("I", 2)
            directory = os.open(self.path, os.O_RDONLY)
            fcntl.ioctl(directory, ext4_shutdown, without_flush)
            os.close(directory)

    made = Disk()
    subprocess.run(["mkfs.ext4", "-q", "-m0", made.file, "48M"], check=True)
    made.mount()
    yield made
    made.unmount()


@pytest.mark.release_only
@pytest.mark.parametrize("last_call", ["snapshot", "sandbox", "volume"])
def test_a_power_cut_right_after_a_call_loses_nothing(build, disk, last_call):
    class CutAfterLastCall(dict):
        def __setitem__(self, name, number):
            super().__setitem__(name, number)
            if (name, number) == (last_call, 2):
                disk.cut_power()
                raise InterruptedError

    workload = Workload()
    workload.acknowledged = CutAfterLastCall()
    with gateway_on(build, disk.path / "state") as gateway:
        workload.begin(gateway)
        with pytest.raises(InterruptedError):
            workload.run_round(gateway)
        gateway.process.kill()
        gateway.process.wait()
    disk.unmount()
    disk.mount()
    with gateway_on(build, disk.path / "state") as gateway:
        workload.check(gateway, disk.path / "state")


def test_a_full_disk_refuses_each_call_and_leaves_everything_as_it_was(build, disk):
    workload, state_dir = Workload(), disk.path / "state"
    with gateway_on(build, state_dir) as gateway:
        workload.begin(gateway)
        sandbox = connect(gateway, workload.sandbox_id)
        sandbox.commands.run("head -c 60M /dev/zero >large")
        for save in (sandbox.pause, sandbox.fork, lambda: sandbox.create_snapshot("latest")):
            with pytest.raises(SandboxException, match=r"507.*No space left"):
                save()
        with pytest.raises(VolumeException, match="No space left"):
            workload.volume(gateway).write_file("file", bytes(60 << 20), force=True)
        wait_until(
            lambda: not list(state_dir.glob("images/tmp/*/*")), "the partial copies are removed"
        )

        subprocess.run(
            ["dd", "if=/dev/zero", f"of={disk.path}/filler", "bs=1k"], capture_output=True
        )
        sandbox.commands.run("rm large")
        with pytest.raises(SandboxException, match="507"):
            sandbox.pause()
        assert sandbox.run_code("x").text == "1"
        (disk.path / "filler").unlink()
        gateway.stop(signal.SIGKILL)
    with gateway_on(build, state_dir) as gateway:
        workload.check(gateway, state_dir)


@contextlib.contextmanager
def limited_memory(size_mb):
    """Yields a prefix that runs a command in a new cgroup with that much memory."""
    own = next(
        line
        for line in Path("/proc/self/cgroup").read_text().split()
        if ":memory:" in line or line.startswith("0::")
    )
    is_v2 = own.startswith("0::")
    mount = Path("/sys/fs/cgroup", "" if is_v2 else "memory")
    cgroup = (mount if is_v2 else mount / own.split(":")[2][1:]) / f"wire-test-{os.getpid()}"
    cgroup.mkdir()
    try:
        (cgroup / ("memory.max" if is_v2 else "memory.limit_in_bytes")).write_text(f"{size_mb}M")
        yield ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
    finally:
        remove = ["find", cgroup, "-depth", "-type", "d", "-exec", "rmdir", "{}", "+"]
        wait_until(lambda: subprocess.run(remove).returncode == 0, "the cgroup is empty")


@pytest.mark.release_only
def test_the_oldest_paused_processes_are_dropped_when_memory_is_short(build, state_dir):
    with limited_memory(500) as prefix, gateway_on(build, state_dir, prefix=prefix) as gateway:
        older, newer = gateway.create("base"), gateway.create("base")
        for sandbox, size_mb in ((older, 300), (newer, 1)):
            hold = f"x = b'x' * ({size_mb} << 20); open('up', 'w'); __import__('time').sleep(600)"
            sandbox.commands.run(f'python -c "{hold}"', background=True)
            wait_until(lambda: sandbox.files.exists("up"), "the memory is taken")  # noqa: B023
            sandbox.pause()
        running = gateway.create("base")
        running.run_code("blocks = []")
        while "processesDropped" not in info(gateway, older.sandbox_id):
            assert (
                running.run_code(
                    "blocks.append(b'x' * (10 << 20)); __import__('time').sleep(0.2)"
                ).error
                is None
            )
        assert info(gateway, older.sandbox_id)["processesDropped"] == "memory was short"
        assert "processesDropped" not in info(gateway, newer.sandbox_id)


def test_a_store_in_format_1_takes_paused_sandboxes_and_volumes(build, state_dir):
    extract_fixture("store-1.tar.gz", state_dir)
    with gateway_on(build, state_dir) as gateway:
        sandbox = gateway.create("app:v1", volume_mounts={"/mnt": create_volume(gateway, "data")})
        sandbox.pause(mode="filesystem")
        assert sandbox.connect().files.read("/data/renamed/inner") == "inner"
    assert select(state_dir, "PRAGMA user_version") == [3]


def test_a_store_in_format_2_opens_whole(build, state_dir):
    extract_fixture("store-2.tar.gz", state_dir)
    with gateway_on(build, state_dir) as gateway:
        [record] = gateway.call("GET", "/sandboxes").json
        assert (record["state"], record["metadata"], record["memoryMB"]) == (
            "paused",
            {"chat": "7"},
            512,
        )
        assert record["lifecycle"] == {"autoResume": True, "onTimeout": "pause"}
        sandbox = connect(gateway, record["sandboxID"])
        assert command_stdout(sandbox, "cat note /data/shared; echo $MINE") == "paused shared set"
        assert [context.cwd for context in sandbox.list_code_contexts()][-1] == "/tmp"
        with gateway.create("work:v1") as copy:
            assert copy.files.read("note") == "snapshot "
