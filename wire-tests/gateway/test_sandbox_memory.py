"""Tests that running out of memory costs only the user's processes, and is reported as such."""

import re

import pytest
from e2b import CommandExitException, PtySize
from e2b.exceptions import NotEnoughSpaceException

from harness.gateway import cell_stdout, checked_gateway
from harness.prerequisites import require, require_root
from harness.waiting import wait_until

pytestmark = pytest.mark.release_only  # the sanitizers' own memory would pass the limit

HOG = "tail /dev/zero"
LIMIT = "memory limit is 512 MiB"
MIB = 2**20


@pytest.fixture(scope="module")
def limited_gateway(build):
    require_root()
    with checked_gateway(build, "--pool=0", "--memory-mb=512", "--disk-mb=2000") as gateway:
        require("writable cgroup" not in gateway.log, "a writable cgroup")
        yield gateway


@pytest.fixture
def sandbox(limited_gateway):
    with limited_gateway.create() as created:
        yield created


def error_of(command):
    """Waits for a command, and returns its error, whatever its exit code."""
    try:
        return command.wait().error or ""
    except CommandExitException as failure:
        return failure.error or ""


def run_for_error(sandbox, command):
    return error_of(sandbox.commands.run(command, background=True))


def upload(sandbox, path, size_mb):
    """Returns true if the upload succeeds, and false if it gets a 507."""
    try:
        sandbox.files.write(path, bytes(size_mb * MIB))
    except NotEnoughSpaceException:
        return False
    return True


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "held = b'x' * (600 << 20)"),
        ("python", f"!{HOG}"),
        ("python", f"import os, time; os.system('{HOG}'); time.sleep(0.5)"),
        ("js", "const held = []; for (;;) held.push(Buffer.alloc(1e7, 1))"),
        ("bash", f"{HOG}; true"),
    ],
)
def test_a_cell_that_passes_the_limit_gets_out_of_memory(limited_gateway, sandbox, language, code):
    error = sandbox.run_code(code, language=language).error
    assert (error.name, LIMIT in error.value) == ("OutOfMemory", True)
    assert cell_stdout(sandbox, "print(1)") == "1"
    line = f"sandbox={sandbox.sandbox_id} error=OutOfMemory memory_mb=512"
    wait_until(lambda: line in limited_gateway.log, "the gateway logs the kill")


def test_a_kernel_that_ran_out_of_memory_still_names_its_signal(sandbox):
    """Programs that were written before `OutOfMemory` existed look for the signal's name."""
    error = sandbox.run_code("[b'x' * 10**8 for _ in range(100)]").error
    assert (error.name, "signal 9 (SIGKILL" in error.value) == ("OutOfMemory", True)


@pytest.mark.parametrize(
    "command", [HOG, f"{HOG}; exit", f"{HOG}; true", f"{HOG}; sleep 0.5; false"]
)
def test_a_command_that_passes_the_limit_gets_out_of_memory(sandbox, command):
    assert re.match(f"OutOfMemory: .*{LIMIT}", run_for_error(sandbox, command))


def test_an_ordinary_kill_is_not_called_out_of_memory(sandbox):
    earlier = sandbox.commands.run("exec sleep 600", background=True)
    assert "OutOfMemory" in run_for_error(sandbox, HOG)
    assert run_for_error(sandbox, "kill -9 $$") == "signal: killed"
    sandbox.commands.run(f"kill -9 {earlier.pid}")
    assert error_of(earlier) == "signal: killed"
    assert sandbox.run_code("import os; os.kill(os.getpid(), 9)").error.name == "ContextRestarting"


def test_only_the_one_that_lost_a_process_is_blamed(sandbox):
    sandbox.commands.run("mkfifo start done")
    bystander = sandbox.commands.run("read -r _ <start", background=True)
    assert sandbox.run_code(f"!{HOG}").error.name == "OutOfMemory"
    sandbox.commands.run("echo >start")
    assert error_of(bystander) == ""

    guilty = sandbox.commands.run(f"read -r _ <start; {HOG}; echo >done", background=True)
    assert (
        cell_stdout(sandbox, "open('start', 'w').close(); print(len(open('done').read()))") == "1"
    )
    assert "OutOfMemory" in error_of(guilty)


@pytest.mark.parametrize(("language", "prefix"), [("python", "!"), ("bash", "")])
def test_a_context_is_not_blamed_for_the_children_of_an_earlier_cell(sandbox, language, prefix):
    large_children = "for i in 1 2 3 4; do head -c 300M /dev/zero | tail >/dev/null; done"
    cell_stdout(sandbox, prefix + large_children, language=language)
    sandbox.commands.run("mkfifo start done finish")
    script = f"read -r _ <start; {HOG}; echo >done; read -r _ <finish"
    guilty = sandbox.commands.run(script, background=True)
    cell_stdout(sandbox, prefix + "echo >start; cat done", language=language)
    sandbox.commands.run("echo >finish")
    assert "OutOfMemory" in error_of(guilty)


def test_user_code_ranks_above_the_server_and_its_helpers(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    for language, code in [("js", "1"), ("bash", "sleep 600 &")]:
        sandbox.run_code(code, language=language)
    listing = 'for p in /proc/[0-9]*; do echo "$(<$p/oom_score_adj) $(<$p/comm)"; done'
    lines = sandbox.commands.run(listing).stdout.splitlines()
    last_to_die = {line for line in lines if not line.startswith("1000 ")}
    assert last_to_die == {"100 cellrun", "100 cellrun-python", "100 subreaper"}
    assert lines.count("100 cellrun-python") == 1  # the fork server
    terminal.kill()


def test_a_sandbox_can_read_its_limit_but_not_change_it(sandbox):
    find = "find /sys/fs/cgroup -name memory.max -o -name memory.limit_in_bytes"
    assert sandbox.commands.run(f"cat $({find})").stdout == f"{512 * MIB}\n"
    assert sandbox.commands.run("find /sys/fs/cgroup/* -type f -writable").stdout == ""
    assert " ro," in sandbox.commands.run("grep ' /sys/fs/cgroup' /proc/mounts").stdout


@pytest.mark.parametrize(("held_mb", "fits"), [(0, True), (300, False)])
def test_uploads_cost_neither_the_sandbox_nor_a_context(sandbox, held_mb, fits):
    sandbox.run_code(f"held = b'x' * ({held_mb} << 20)")
    paths = ("first", "second", "/dev/shm/third")
    assert [upload(sandbox, path, 240) for path in paths] == [fits, False, False]
    assert cell_stdout(sandbox, "print(len(held) >> 20)") == str(held_mb)


@pytest.mark.parametrize("directories", ["/tmp", "/tmp /dev/shm"])
def test_files_that_user_code_writes_do_not_cost_the_sandbox(sandbox, directories):
    sandbox.files.write("kept", "text")
    assert run_for_error(sandbox, f"for d in {directories}; do cat /dev/zero >$d/big; done") != ""
    sandbox.files.remove("/tmp/big")
    assert cell_stdout(sandbox, "print(open('kept').read())") == "text"
