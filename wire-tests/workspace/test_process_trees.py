"""Tests that a command's descendants can always be ended, and that doing so costs the server little."""

import concurrent.futures
import contextlib
import ctypes
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
from e2b import CommandExitException, SandboxException

from harness.gateway import checked_gateway
from harness.prerequisites import require, require_root
from harness.processes import is_alive, named
from harness.server import TempEnvironment
from harness.waiting import wait_until
from harness.workspace import Workspace, checked_workspace

PTRACE_SEIZE = 0x4206

# Prints its pid, and sleeps.
SLEEPER = "sh -c 'echo $$; exec sleep 600'"

# Forks for ever, and puts each child in a group of its own. Creates "full" when a fork is refused.
FORK_LOOP = """
import os, time
while True:
    try:
        if os.fork() == 0:
            os.setpgid(0, 0)
    except BlockingIOError:
        open("full", "w").close()
        time.sleep(0.02)
"""


def start_and_find(server, command, headers=None):
    """Starts a command that prints a pid. Returns its stream, its process and the printed one."""
    stream = server.start_command(f"{{ {command}; }} >found; sleep 600", headers)
    leader = psutil.Process(next(stream)["start"]["pid"])
    found = server.cwd / "found"
    pid = wait_until(lambda: found.exists() and found.read_text().strip(), "a pid is printed")
    found.unlink()
    return stream, leader, psutil.Process(int(pid))


def send_signal(server, process, name="SIGNAL_SIGKILL"):
    request = {"process": {"pid": process.pid}, "signal": name}
    assert server.rpc("/process.Process/SendSignal", **request) == (200, {})


@pytest.mark.parametrize("name", ["SIGNAL_SIGKILL", "SIGNAL_SIGTERM"])
@pytest.mark.parametrize(
    "daemon",
    [
        f"(ulimit -x 5; setsid env -i {SLEEPER} &)",
        "(setsid su nobody -s /bin/sh -c 'echo $$; exec sleep 600' &)",
    ],
    ids=["ulimit", "su"],
)
def test_a_signal_reaches_a_daemon_that_changed_its_limits_or_user(workspace, daemon, name):
    if " su " in daemon:
        require_root()
    _, _, bystander = start_and_find(workspace, f"(setsid {SLEEPER} &)")
    stream, leader, process = start_and_find(workspace, daemon)
    send_signal(workspace, leader, name)
    wait_until(lambda: not is_alive(process), "the daemon has ended")
    assert list(stream)[-1]["end"]["exitCode"] == -1
    assert is_alive(bystander)
    for command in workspace.sdk.commands.list():
        workspace.sdk.commands.kill(command.pid)


def test_a_commands_parent_is_small_and_ends_with_the_last_daemon(workspace, commands):
    output = commands.run("sleep 600 >/dev/null 2>&1 & echo $! $PPID; ulimit -x").stdout.split()
    daemon, parent = (psutil.Process(int(pid)) for pid in output[:2])
    assert output[2] == "unlimited"
    wait_until(lambda: parent.name() == "subreaper", "the subreaper has started")
    assert "libevent" not in Path(f"/proc/{parent.pid}/maps").read_text()
    assert (daemon.parent(), parent.num_fds() <= 2) == (parent, True)
    assert named(workspace.psutil_process.children(), "janitor") == []
    daemon.kill()
    wait_until(lambda: not parent.is_running(), "the subreaper has ended")


@pytest.mark.parametrize("name", ["TERM", "HUP", "STOP", "KILL"])
def test_a_command_that_signals_its_parent_still_reports_its_exit(commands, name):
    with pytest.raises(CommandExitException) as raised:
        commands.run(f"kill -{name} $PPID; echo after; exit 7")
    assert (raised.value.exit_code, raised.value.stdout) == (7, "after\n")


def test_a_command_that_killed_its_parent_can_still_be_killed(workspace):
    stream, leader, child = start_and_find(workspace, f"kill -9 $PPID; setsid {SLEEPER} & true")
    send_signal(workspace, leader)
    assert list(stream)[-1]["end"]["status"] == "signal: killed"
    wait_until(lambda: not is_alive(child), "the child has ended")


def test_a_command_in_a_sandbox_survives_killing_all_other_processes(build):
    with checked_gateway(build, "--pool=0") as gateway, gateway.create() as sandbox:
        assert sandbox.commands.run("kill -9 -1; echo after").stdout == "after\n"
        assert sandbox.commands.run("echo again").stdout == "again\n"


def test_daemons_end_with_a_killed_server_even_if_their_subreaper_is_stopped(build):
    with contextlib.closing(Workspace(build, spares=0)) as server:
        command = "ulimit -x 5; setsid sleep 600 >/dev/null 2>&1 & echo $! $PPID"
        pids = server.sdk.commands.run(command).stdout.split()
        daemon, subreaper = (psutil.Process(int(pid)) for pid in pids)
        assert subreaper.ppid() == server.process.pid
        subreaper.suspend()
        server.process.kill()
        wait_until(lambda: not is_alive(daemon) and not is_alive(subreaper), "both have ended")


@pytest.mark.parametrize("how", ["timeout", "call"])
def test_a_server_that_is_out_of_descriptors_still_kills(build, how):
    with checked_workspace(build, spares=0) as server:
        headers = {"Connect-Timeout-Ms": "1500"} if how == "timeout" else None
        stream, leader, daemon = start_and_find(server, f"(setsid {SLEEPER} &)", headers)
        connection = server.connect()
        connection.request("GET", "/health")
        connection.getresponse().read()

        limits = server.psutil_process.rlimit(resource.RLIMIT_NOFILE)
        server.psutil_process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        if how == "call":
            body = f'{{"process": {{"pid": {leader.pid}}}, "signal": "SIGNAL_SIGKILL"}}'
            json_type = {"Content-Type": "application/json"}
            connection.request("POST", "/process.Process/SendSignal", body, json_type)
            assert connection.getresponse().read() == b"{}"
        wait_until(lambda: not is_alive(leader) and not is_alive(daemon), "both have ended")
        server.psutil_process.rlimit(resource.RLIMIT_NOFILE, limits)
        connection.close()
        stream.close()


def test_a_missing_subreaper_is_named_and_the_command_is_not_run(build):
    environment = TempEnvironment()
    copy = environment.root / "build"
    copy.mkdir()
    shutil.copy(build / "cellrun", copy)
    for name in ("cellrun-python", "python"):
        (copy / name).symlink_to(build / name)
    with checked_workspace(copy, environment=environment, spares=0) as server:
        with pytest.raises(SandboxException, match="cellrun-subreaper: No such file"):
            server.sdk.commands.run("touch ran")
        assert not (server.cwd / "ran").exists()


@pytest.fixture
def pids_cgroup():
    """A new cgroup v1 directory that allows 150 tasks."""
    require(os.access("/sys/fs/cgroup/pids/cgroup.procs", os.W_OK), "a writable pids cgroup")
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = next(path for _, name, path in lines if name == "pids")
    cgroup = Path(f"/sys/fs/cgroup/pids{own}") / f"wire-{os.getpid()}"
    cgroup.mkdir()
    (cgroup / "pids.max").write_text("150")
    yield cgroup

    def is_removed():
        for pid in (cgroup / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(OSError):
            cgroup.rmdir()
        return not cgroup.exists()

    wait_until(is_removed, "the cgroup is removed")


@contextlib.contextmanager
def limited_workspace(build, cgroup):
    """Yields a server in `cgroup` that, as in a sandbox, can make no cgroups of its own."""
    join = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"]
    with checked_workspace(build, "--cgroup-root=/nowhere", prefix=join, spares=0) as server:
        (server.cwd / "loop.py").write_text(FORK_LOOP)
        yield server


def loop_processes(cgroup):
    found = []
    for pid in (cgroup / "cgroup.procs").read_text().split():
        with contextlib.suppress(psutil.Error):
            if "loop.py" in psutil.Process(int(pid)).cmdline():
                found.append(pid)
    return found


@pytest.mark.release_only
def test_the_server_answers_while_a_commands_fork_loop_is_killed(build, pids_cgroup):
    with limited_workspace(build, pids_cgroup) as server:
        stream = server.start_command(f"exec {sys.executable} -S loop.py")
        leader = psutil.Process(next(stream)["start"]["pid"])
        wait_until((server.cwd / "full").exists, "the limit is reached")

        # A traced process stays a zombie until its tracer waits, which makes the kill last.
        traced = leader.children()[0]
        require(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, traced.pid, 0, 0) == 0, "ptrace")
        with concurrent.futures.ThreadPoolExecutor() as threads:
            killing = threads.submit(send_signal, server, leader)
            wait_until(lambda: not is_alive(traced), "the kill has begun")
            listed = [server.rpc("/process.Process/List")[1].get("processes") for _ in range(3)]
            os.waitpid(traced.pid, 0)
            killing.result()
        assert all(listed), "the server answered only after the kill"
        assert (loop_processes(pids_cgroup), leader.is_running()) == ([], False)
        assert list(stream)[-1]["end"]["status"] == "signal: killed"
        assert server.sdk.commands.run("echo again").stdout == "again\n"


@pytest.mark.release_only
def test_deleting_a_context_ends_its_fork_loop(build, pids_cgroup):
    with limited_workspace(build, pids_cgroup) as server:
        context = server.new_context()
        context.run(f"import subprocess; subprocess.Popen([{sys.executable!r}, '-S', 'loop.py'])")
        wait_until((server.cwd / "full").exists, "the limit is reached")
        context.delete()
        wait_until(lambda: not loop_processes(pids_cgroup), "the loop has ended")
        assert server.sdk.commands.run("echo again").stdout == "again\n"
