"""Tests the limits on contexts and requests, and running out of descriptors or disk space."""

import contextlib
import os
import resource
from pathlib import Path

import psutil
import pytest

from harness.prerequisites import require
from harness.server import checked_server, run_failing_serve
from harness.waiting import wait_until

ALLOCATE_1_GB = "held = [b'x' * 10_000_000 for _ in range(100)]"
START_DAEMON = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True).pid"


@pytest.fixture
def cgroup_server(shared_server):
    """The shared server, for tests that need it to have a writable cgroup."""
    require(shared_server.cgroups(), "a writable cgroup")
    return shared_server


def is_gone(pid):
    return not psutil.pid_exists(pid)


def open_files(server):
    names = []
    for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.append(str(link.readlink()))
    return names


def wait_for_status(process, status):
    wait_until(lambda: process.status() == status, f"the process is {status}")


@pytest.mark.parametrize(
    ("language", "allocate"),
    [
        ("python", ALLOCATE_1_GB),
        ("js", "const held = []; for (;;) held.push(Buffer.alloc(1e7, 1))"),
    ],
)
def test_a_cell_that_runs_out_of_memory_gets_an_out_of_memory_error(
    cgroup_server, language, allocate
):
    context = cgroup_server.new_context(language=language, limits={"memory_mb": 100})
    for _ in range(2):  # The restarted kernel must have the limit too.
        error = context.run(allocate).error
        assert (error["name"], "memory_mb is 100" in error["value"]) == ("OutOfMemory", True)
    assert context.run("1").text == "1"
    context.delete()


def test_the_state_survives_when_a_child_runs_out_of_memory(cgroup_server):
    context = cgroup_server.new_context(limits={"memory_mb": 100})
    assert context.run("kept = 5\n!tail /dev/zero").error["name"] == "OutOfMemory"
    assert context.run("kept").text == "5"
    fork = context.fork()
    context.delete()
    assert fork.run(ALLOCATE_1_GB).error["name"] == "OutOfMemory"
    fork.delete()


def run_out_of_memory_between_cells(context):
    """Makes a child of the kernel run out of memory and be killed while no cell is running."""
    allocate = "import subprocess; hog = subprocess.Popen(['sh', '-c', 'kill -STOP $$; exec tail /dev/zero'])"
    child = psutil.Process(int(context.run(f"{allocate}; hog.pid").text))
    wait_for_status(child, psutil.STATUS_STOPPED)
    child.resume()
    wait_for_status(child, psutil.STATUS_ZOMBIE)


def test_a_cell_is_not_blamed_for_memory_that_ran_out_before_it(cgroup_server):
    context = cgroup_server.new_context(limits={"memory_mb": 100})
    for code, name in [("1", None), ("import os; os._exit(3)", "ContextRestarting")]:
        run_out_of_memory_between_cells(context)
        assert (context.run(code).error or {}).get("name") == name
    context.delete()


def test_an_oom_kill_between_cells_is_reported_only_to_the_next_cell(cgroup_server):
    context = cgroup_server.new_context(limits={"memory_mb": 100})
    run_out_of_memory_between_cells(context)
    notice = "cellrun: before this cell, a process ran out of memory (memory_mb), and was killed\n"
    assert [context.run("1").stderr for _ in range(2)] == [notice, ""]
    context.delete()


def test_a_process_limit_applies_only_to_its_context(cgroup_server):
    context = cgroup_server.new_context(limits={"processes": 20})
    spawn = "import subprocess; all = [subprocess.Popen(['sleep', '600']) for _ in range(30)]"
    assert context.run(spawn).error["name"] == "BlockingIOError"
    reply = context.post("fork")
    assert (reply.status, "temporarily unavailable" in reply.text) == (500, True), reply.text
    other = cgroup_server.new_context()
    assert other.run(spawn).error is None
    for created in (context, other):
        created.delete()


def test_a_cpu_limit_throttles_the_kernel(cgroup_server):
    context = cgroup_server.new_context(limits={"cpus": 0.1})
    assert context.status()["limits"] == {"memory_mb": 0, "processes": 0, "cpus": 0.1}
    running = context.start("while True: pass")

    def is_throttled():
        stats = [
            path.read_text() for group in cgroup_server.cgroups() for path in group.glob("cpu.stat")
        ]
        return any("nr_throttled" in text and "nr_throttled 0" not in text for text in stats)

    wait_until(is_throttled, "the kernel is throttled")
    context.delete()
    running.finish()


@pytest.mark.parametrize("language", ["python", "python3"])
def test_a_delete_ends_a_process_that_left_the_session(cgroup_server, language):
    context = cgroup_server.new_context(language=language)
    pid = int(context.run(START_DAEMON).text)
    context.delete()
    wait_until(lambda: is_gone(pid), "the daemon is gone")


def test_a_delete_ends_a_process_that_left_the_session_on_cgroup_v2(build):
    roots = [Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified")]
    root = next((path for path in roots if os.access(path / "cgroup.controllers", os.F_OK)), None)
    require(root and os.access(root, os.W_OK), "a writable cgroup of version 2")
    with checked_server(build, "--cgroup-root", root) as server:
        context = server.new_context()
        pid = int(context.run(START_DAEMON).text)
        assert (
            f"/cellrun-{server.process.pid}-"
            in Path(f"/proc/{pid}/cgroup").read_text().split("0::")[-1]
        )
        context.delete()
        wait_until(lambda: is_gone(pid), "the daemon is gone")


@pytest.mark.release_only
def test_without_cgroups_only_memory_is_limited(build, tmp_path):
    with checked_server(build, "--cgroup-root", tmp_path, "--memory-mb", "512") as server:
        assert server.run(ALLOCATE_1_GB).error["name"] == "MemoryError"
        assert server.run("Buffer.alloc(1e9)", language="js").error["name"] == "RangeError"
        assert (
            server.new_context(limits={"memory_mb": 0}).run("len(bytes(10**9))").text
            == "1000000000"
        )
        for name in ("processes", "cpus"):
            reply = server.call("POST", "/contexts", {"limits": {name: 50}})
            assert (reply.status, f"{name} cannot be enforced" in reply.text) == (400, True)
    status, message = run_failing_serve(build, "--cgroup-root", tmp_path, "--cpus", "1")
    assert (status, "cpus cannot be enforced" in message) == (1, True)


def test_kernels_have_a_higher_oom_score_than_the_server(shared_server):
    def score(pid):
        return int(Path(f"/proc/{pid}/oom_score_adj").read_text())

    python = int(shared_server.run("__import__('os').getpid()").text)
    node = int(shared_server.run("process.pid", language="js").text)
    assert score(python) == score(node) > score(shared_server.process.pid)


def test_a_request_over_a_limit_is_refused_with_the_options_name(build):
    limits = ["--max-contexts=3", "--max-queue=1", "--max-output-mb=1", "--max-body-mb=1"]
    with checked_server(build, *limits, "--max-header-kb=1") as server:

        def refusal(*request, **options):
            reply = server.call(*request, **options)
            return reply.status, reply.text.partition("(--")[2].partition(")")[0]

        context = server.new_context()
        assert refusal("POST", "/contexts") == (429, "max-contexts")
        assert refusal("POST", "/contexts/default/fork") == (429, "max-contexts")
        assert refusal("GET", "/health", headers={"A": "a" * 1100}) == (431, "max-header-kb")
        assert refusal("POST", "/execute", {"code": "#" * 1_100_000})[0] == 413

        running = context.start("print('on')\nwhile True: pass")
        running.read_until("stdout")
        waiting = context.start("kept = 5\nwhile True: print('x' * 999)")
        assert refusal("POST", "/execute", {"code": "", "context_id": context.id}) == (
            429,
            "max-queue",
        )
        running.disconnect()
        flood = waiting.finish()
        assert (flood.error["name"], len(flood.stdout) <= 2**20) == ("OutputLimitExceeded", True)
        assert context.run("kept").text == "5"


@pytest.mark.release_only
def test_running_out_of_descriptors_fails_only_that_request(server):
    server.psutil_process.rlimit(resource.RLIMIT_NOFILE, (200, 200))
    created = []
    while (reply := server.call("POST", "/contexts")).status == 200:
        created.append(reply.json["id"])
    assert (reply.status, "Too many open files" in reply.text) == (500, True), reply.text
    assert server.run("1", context_id=created[0]).text == "1"

    connections = [server.connect() for _ in range(200)]
    for connection in connections:
        connection.connect()
    wait_until(lambda: "cannot accept" in server.log, "accept() fails in the server")
    for connection in connections:
        connection.close()
    for context_id in created:
        server.call("DELETE", f"/contexts/{context_id}")
    assert server.new_context().run("1").text == "1"


def test_running_out_of_spool_space_makes_the_cell_wait(server):
    server.psutil_process.rlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    unread = server.start("for _ in range(3000): print('x' * 9999)")
    spool = "cellrun-spool"
    wait_until(lambda: any(spool in name for name in open_files(server)), "the spool is in use")
    outcome = unread.finish()
    assert (outcome.error, len(outcome.stdout)) == (None, 30_000_000)
