"""Pausing and resuming while the gateway runs."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from e2b import SandboxException, SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox

from harness.gateway import cell_stdout, command_stdout
from harness.pausing import BOOT_ID, connect, first_stderr, gateway_on, info, log_of
from harness.waiting import wait_until

COUNT_FOR_EVER = "for ((n = 1;; n++)); do echo $n >/tmp/new; mv /tmp/new /tmp/count; done"
AUTO_RESUME = {"on_timeout": "pause", "auto_resume": True}


def processor_seconds(sandbox_id):
    """Returns the time that the sandbox's running commands have used, with their ended children."""
    found = psutil.process_iter(["environ", "cpu_times"])
    own = [p.info for p in found if (p.info["environ"] or {}).get("E2B_SANDBOX_ID") == sandbox_id]
    assert own
    return sum(sum(process["cpu_times"][:4]) for process in own)


def assert_processes_survive_and_rest(gateway, sandbox):
    sandbox.run_code("import threading; x, lock = 6, threading.Lock()")
    counter = sandbox.commands.run(COUNT_FOR_EVER, background=True)
    stopped = sandbox.commands.run("kill -STOP $$; echo went on >/tmp/stopped", background=True)
    wait_until(lambda: sandbox.files.exists("/tmp/count"), "the loop runs")
    boot_id = command_stdout(sandbox, BOOT_ID)

    assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
    used = processor_seconds(sandbox.sandbox_id)
    time.sleep(0.2)  # the loop would use this time
    assert processor_seconds(sandbox.sandbox_id) == used

    sandbox.connect()
    count = sandbox.files.read("/tmp/count")
    wait_until(lambda: sandbox.files.read("/tmp/count") != count, "the loop goes on")
    assert {process.pid for process in sandbox.commands.list()} == {counter.pid, stopped.pid}
    assert not sandbox.files.exists("/tmp/stopped")
    outcome = sandbox.run_code("x * 7, lock.locked()")
    assert (outcome.text, outcome.logs.stderr) == ("(42, False)", [])
    assert command_stdout(sandbox, BOOT_ID) == boot_id
    assert "saved without" in log_of(gateway, sandbox.sandbox_id)


def test_a_paused_sandbox_keeps_its_processes_and_uses_no_processor(gateway, kind):
    with gateway.create(kind) as sandbox:
        assert_processes_survive_and_rest(gateway, sandbox)


@pytest.mark.release_only
def test_signals_do_the_same_without_a_freezer(build, state_dir, tmp_path):
    with gateway_on(build, state_dir, f"--cgroup-root={tmp_path}") as gateway:
        assert_processes_survive_and_rest(gateway, gateway.create("base"))


def test_info_list_and_logs_show_a_paused_sandbox_until_it_is_killed(gateway):
    sandbox, other = (gateway.create("base", metadata={"test": "listed"}) for _ in range(2))
    sandbox.pause()
    shown = sandbox.get_info()
    assert (shown.state, shown.metadata) == (SandboxState.PAUSED, {"test": "listed"})
    assert abs(shown.end_at.timestamp() - time.time()) < 30
    assert info(gateway, sandbox.sandbox_id)["pauseMode"] == "full"

    def listed(*states):
        query = SandboxQuery(metadata={"test": "listed"}, state=list(states) or None)
        pages = Sandbox.list(query, limit=1, **gateway.options)
        found = []
        while pages.has_next:
            found += [item.sandbox_id for item in pages.next_items()]
        return found

    assert listed() == [other.sandbox_id, sandbox.sandbox_id]
    assert listed(SandboxState.PAUSED) == [sandbox.sandbox_id]
    assert listed(SandboxState.RUNNING) == [other.sandbox_id]
    path = f"/sandboxes/{sandbox.sandbox_id}"
    calls = {"timeout": 404, "refreshes": 404, "fork": 409, "snapshots": 409}
    assert {
        name: gateway.call("POST", f"{path}/{name}", {"timeout": 9}).status for name in calls
    } == calls
    assert log_of(gateway, sandbox.sandbox_id) == "Created from the template base\nPaused"
    assert len(gateway.call("GET", f"{path}/logs?limit=1").json["logs"]) == 1

    replies = [
        gateway.call("POST", f"{path}/{name}", {}) for name in ("resume", "resume", "connect")
    ]
    assert [reply.status for reply in replies] == [201, 409, 200]
    sandbox.pause()
    assert (sandbox.kill(), sandbox.kill(), other.kill(), listed()) == (True, False, True, [])


def test_pausing_only_files_reboots(gateway, kind):
    with gateway.create(kind, envs={"MINE": "kept"}) as sandbox:
        sandbox.run_code("x = 1")
        sandbox.commands.run("echo text >note; exec sleep 600", background=True)
        wait_until(lambda: sandbox.files.exists("note"), "the command runs")
        boot_ids = {command_stdout(sandbox, BOOT_ID)}
        for pause, resume in [({"mode": "filesystem"}, {}), ({}, {"on_resume": "reboot"})]:
            sandbox.pause(**pause)
            sandbox.connect(**resume)
            assert command_stdout(sandbox, "cat note; echo $MINE $E2B_SANDBOX_ID").split() == [
                "text",
                "kept",
                sandbox.sandbox_id,
            ]
            assert (sandbox.commands.list(), sandbox.run_code("'x' in dir()").text) == ([], "False")
            boot_ids.add(command_stdout(sandbox, BOOT_ID))
            sandbox.run_code("x = 1")
        assert len(boot_ids) == 3


ODD_FILES = r"""
import os, socket
os.makedirs('odd/closed'); os.chdir('odd')
for name in ('closed/inner', 'gone', 'new\nline', 'ü', os.fsdecode(b'\xff')): open(name, 'w').write('text')
with open('sparse', 'wb') as file: file.seek(1 << 28); file.write(b'end')
os.link('ü', 'same'); os.symlink('/etc/nowhere', 'dangling'); os.mkfifo('fifo')
socket.socket(socket.AF_UNIX).bind('socket')
os.utime('ü', ns=(1, 123456789)); os.chmod('ü', 0o4751); os.chmod('closed', 0)
os.setxattr('sparse', 'user.note', b'kept')
"""
DESCRIBE_FILES = """
import os, stat
def describe(name):
    info = os.lstat(name)
    return ascii(name), info.st_mode, info.st_uid, info.st_mtime_ns, info.st_size * stat.S_ISREG(info.st_mode)
os.chdir('/home/user/odd')
print(sorted(describe(name) for name in os.listdir() if name != 'socket'), os.path.samefile('ü', 'same'))
print(os.stat('sparse').st_blocks < 100, os.getxattr('sparse', 'user.note'), os.readlink('dangling'))
"""


def test_every_kind_of_file_comes_back_after_each_of_several_pauses(gateway, kind):
    with gateway.create(kind) as sandbox:
        cell_stdout(sandbox, ODD_FILES)
        for change in (
            "",
            "os.remove('gone'); os.rename('fifo', 'moved')",
            "open('same', 'r+').write('T')",
        ):
            sandbox.pause()
            sandbox.connect()
            cell_stdout(sandbox, f"import os; os.chdir('/home/user/odd'); {change or 'pass'}")
        expected = cell_stdout(sandbox, DESCRIBE_FILES)
        sandbox.pause()
        sandbox.connect(on_resume="reboot")
        assert cell_stdout(sandbox, DESCRIBE_FILES) == expected
        assert (
            command_stdout(sandbox, "chmod 700 odd/closed; cat odd/ü odd/closed/inner")
            == "Texttext"
        )


MAP_FILES = """
import mmap
def map_file(name):
    with open(name, 'r+b') as file: memory = mmap.mmap(file.fileno(), 0)
    memory[0]
    return memory
for name in ('held', 'brief'): open(name, 'w').write('old'); open(name).read()
held = map_file('held'); held[:] = b'old'
"""


def test_a_later_pause_sees_writes_through_memory_maps(gateway, kind):
    with gateway.create(kind) as sandbox:
        cell_stdout(sandbox, MAP_FILES)
        sandbox.pause()
        sandbox.connect()
        cell_stdout(sandbox, "held[:] = b'new'\nwith map_file('brief') as brief: brief[:] = b'new'")
        sandbox.pause()
        sandbox.connect(on_resume="reboot")
        assert command_stdout(sandbox, "cat held brief") == "newnew"


def test_a_later_pause_copies_only_what_has_changed(gateway, kind):
    def pause_and_find_copy():
        sandbox.pause()
        [path] = gateway.state_dir.glob(f"images/layers/*/root/home/user/{sandbox.sandbox_id}")
        sandbox.connect()
        return path, path.stat().st_ino

    with gateway.create(kind) as sandbox:
        sandbox.run_code("1")
        sandbox.files.write(sandbox.sandbox_id, "text")
        first, unchanged = pause_and_find_copy(), pause_and_find_copy()
        sandbox.files.write("other", "text")
        path, inode = pause_and_find_copy()
        assert (unchanged, path == first[0], inode) == (first, False, first[1])


def test_an_image_sandbox_keeps_its_deletions_and_owners(gateway):
    with gateway.create("image") as sandbox:
        sandbox.commands.run(
            "rm /bin/head; mv /usr/local /usr/moved; mkdir /usr/local; mv /usr/moved/bin /usr/local; touch /roots",
            user="root",
        )
        for _ in range(2):
            sandbox.pause(mode="filesystem")
            sandbox.connect()
            assert (sandbox.files.exists("/bin/head"), sandbox.files.list("/usr/moved")) == (
                False,
                [],
            )
            assert sandbox.files.get_info("/roots").owner == "root"


def test_a_busy_or_slow_context_is_reported_and_the_rest_are_saved(gateway):
    with gateway.create("base") as sandbox, ThreadPoolExecutor() as clients:
        busy, slow = sandbox.create_code_context(), sandbox.create_code_context()
        sandbox.run_code(
            "import time\nclass Slow:\n    def __reduce__(self): time.sleep(600)\nslow = Slow()",
            context=slow,
        )
        lines = []
        endless = "print('started', flush=True)\nwhile True: pass"
        cell = clients.submit(sandbox.run_code, endless, context=busy, on_stdout=lines.append)
        wait_until(lambda: lines, "the cell runs")
        sandbox.pause()
        assert cell.exception() is not None
        unsaved = {
            item["contextID"]: item["reason"]
            for item in info(gateway, sandbox.sandbox_id)["unsavedContexts"]
        }
        assert (unsaved.keys(), unsaved[busy.id]) == ({busy.id, slow.id}, "The context was busy")
        assert "took over 3 s" in unsaved[slow.id]
        sandbox.connect()
        assert sandbox.run_code("6 * 7", context=busy).text == "42"


def test_a_sandbox_pauses_when_it_expires_and_traffic_with_its_token_wakes_it(gateway):
    def wait_for_pause():
        sandbox.set_timeout(0)
        wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED, "it is paused")

    network = {"allow_public_traffic": False}
    with gateway.create("base", lifecycle=AUTO_RESUME, network=network, timeout=30) as sandbox:
        sandbox.run_code("x = 6")
        sandbox.commands.run("python -m http.server 8000", background=True)
        sandbox.commands.run("until (: </dev/tcp/127.0.0.1/8000); do sleep 0.05; done")
        wait_for_pause()
        headers = {"Host": sandbox.get_host(8000)}
        assert gateway.call("GET", "/", headers=headers).status == 403
        assert (
            gateway.call("POST", "/execute", {}, {"E2b-Sandbox-Id": sandbox.sandbox_id}).status
            == 401
        )
        assert sandbox.get_info().state == SandboxState.PAUSED

        headers["E2B-Traffic-Access-Token"] = sandbox.traffic_access_token
        assert gateway.call("GET", "/", headers=headers).status == 200
        assert sandbox.get_info().end_at.timestamp() > time.time() + 250
        wait_for_pause()
        with ThreadPoolExecutor() as clients:
            assert set(clients.map(lambda _: sandbox.run_code("x * 7").text, range(4))) == {"42"}
        sandbox.pause(mode="filesystem")
        assert not sandbox.is_running()


def test_calls_that_race_with_each_other_leave_one_whole_sandbox(gateway):
    with gateway.create("base", lifecycle=AUTO_RESUME) as sandbox, ThreadPoolExecutor(6) as clients:
        sandbox.run_code("x = 6")
        path = f"/sandboxes/{sandbox.sandbox_id}"
        names = ["pause", "connect", "fork", "connect", "pause", "refreshes"] * 3
        replies = clients.map(
            lambda name: gateway.call("POST", f"{path}/{name}", {"timeout": 1}), names
        )
        assert {reply.status for reply in replies} <= {200, 201, 204, 404, 409}
        sandbox.connect(timeout=60)
        assert sandbox.run_code("x * 7").text == "42"


def test_retention_sets_when_a_paused_sandbox_is_deleted(gateway):
    record = gateway.create_raw(pausedRetentionSeconds=3600)
    path = f"/sandboxes/{record['sandboxID']}"

    def shown():
        found = info(gateway, record["sandboxID"])
        return found["pausedRetentionSeconds"], found["expiresAt"] is not None

    assert shown() == (3600, False)
    gateway.call("POST", f"{path}/pause", {})
    assert shown() == (3600, True)
    bodies = [{"pausedRetentionSeconds": 5}, {}, {"pausedRetentionSeconds": None}]
    assert [gateway.call("PUT", f"{path}/paused-retention", body).status for body in bodies] == [
        400,
        400,
        204,
    ]
    assert shown() == (None, False)


def test_a_refresh_only_extends(gateway):
    with gateway.create("base", timeout=100) as sandbox:
        for duration, left in ((20, 100), (900, 900)):
            reply = gateway.call(
                "POST", f"/sandboxes/{sandbox.sandbox_id}/refreshes", {"duration": duration}
            )
            assert reply.status == 204
            assert left - 30 < sandbox.get_info().end_at.timestamp() - time.time() <= left


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"autoPauseMemory": False}, "only with autoPause"),
        (
            {"autoPause": True, "autoPauseMemory": False, "autoResume": {"enabled": True}},
            "without autoResume",
        ),
        ({"autoPause": "yes"}, "true or false"),
        ({"pausedRetentionSeconds": 60}, "from 3600"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(gateway, body, message):
    reply = gateway.call("POST", "/sandboxes", body)
    assert (reply.status, message in reply.text) == (400, True), reply.text


def test_paused_sandboxes_take_no_slot_and_lose_their_processes_after_the_timeout(build, state_dir):
    arguments = ["--max-sandboxes=1", "--slot-wait=0.2s", "--frozen-timeout=1s"]
    with gateway_on(build, state_dir, *arguments) as gateway:
        first = gateway.create("base")
        first.run_code("x = 6")
        first.pause()
        second = gateway.create("base")
        with pytest.raises(SandboxException, match="stays paused"):
            first.connect()
        second.kill()
        cause = wait_until(
            lambda: info(gateway, first.sandbox_id).get("processesDropped"), "it is dropped"
        )
        assert "--frozen-timeout" in cause
        assert f"sandbox_processes_dropped sandbox={first.sandbox_id}" in gateway.log
        resumed = connect(gateway, first.sandbox_id)
        assert cause in first_stderr(resumed)
        assert first.run_code("x * 7").text == "42"
