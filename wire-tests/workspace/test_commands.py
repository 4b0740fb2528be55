"""Tests the workspace's commands and terminals: output, input, signals, timeouts and kills."""

import os
import sys
from pathlib import Path

import psutil
import pytest
from e2b import (
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    RateLimitException,
    SandboxException,
    TimeoutException,
)

from harness.waiting import wait_until
from harness.workspace import RpcStream

# A script that starts a plain child, a child in its own process group, and a daemon with a new
# session and an empty environment. format() supplies the script's last command.
START_CHILDREN = """
sleep 600 & echo $! >>pids
set -m; sleep 600 & echo $! >>pids; set +m
(setsid env -i sleep 600 >/dev/null 2>&1 & echo $! >>pids)
touch ready; {}
"""


def wait_for_children(directory):
    """Waits for a script to create the file "ready", and returns the pids that it recorded."""
    wait_until((directory / "ready").exists, "the command has started its children")
    return [int(pid) for pid in (directory / "pids").read_text().split()]


def test_a_command_gets_its_variables_and_cwd_and_streams_output(commands, directory):
    lines = []
    result = commands.run(
        'echo "$A"; pwd >&2; cat', envs={"A": "é $b"}, cwd=directory.name, on_stdout=lines.append
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("é $b\n", f"{directory}\n", 0)
    assert lines == ["é $b\n"]


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [("exit 3", 3, "exit status 3"), ("kill -9 $$", -1, "signal: killed")],
)
def test_a_failed_command_reports_its_exit_code(commands, command, code, error):
    with pytest.raises(CommandExitException) as raised:
        commands.run(f"echo out; {command}")
    assert (raised.value.exit_code, raised.value.error, raised.value.stdout) == (
        code,
        error,
        "out\n",
    )


def test_cells_commands_and_files_share_a_home_and_a_path(workspace, commands, files):
    files.write("~/shared", "x")
    cell = "import os; print(os.path.expanduser('~'), os.environ['PATH'], open('shared').read())"
    home, path, text = workspace.run(cell).stdout.split()
    assert (home, text) == (str(workspace.cwd), "x")
    assert workspace.run("echo ~ $PATH", language="bash").stdout.split() == [home, path]
    assert commands.run("echo $PATH").stdout.startswith(path)
    found = commands.run("cat ~/shared; echo; command -v python; bash -lc 'command -v pip'").stdout
    assert found.split() == [
        "x",
        *(f"{Path(sys.executable).parent}/{name}" for name in ("python", "pip")),
    ]
    assert commands.run("echo $PATH", envs={"PATH": "/mine:/bin"}).stdout.startswith("/mine:/bin")


def test_a_background_command_is_listed_takes_stdin_and_can_be_reconnected(commands):
    handle = commands.run("cat; echo done", background=True, stdin=True, envs={"A": "b"})
    [listed] = commands.list()
    assert (listed.pid, listed.args, listed.envs) == (
        handle.pid,
        ["-l", "-c", "cat; echo done"],
        {"A": "b"},
    )
    second = commands.connect(handle.pid)
    handle.disconnect()
    commands.send_stdin(handle.pid, "é" * 500_000)
    commands.close_stdin(handle.pid)
    assert second.wait().stdout == "é" * 500_000 + "done\n"
    assert commands.list() == []
    assert commands.connect(handle.pid).wait().exit_code == 0


def test_invalid_requests_raise_the_matching_sdk_exception(commands):
    with pytest.raises(InvalidArgumentException, match="cannot work in /no/where"):
        commands.run("true", cwd="/no/where")
    with pytest.raises(InvalidArgumentException, match="128 KiB"):
        commands.run("#" * 200_000)
    with pytest.raises(InvalidArgumentException, match="NUL"):
        commands.run("echo \0")
    with pytest.raises(NotFoundException):
        commands.connect(1)
    with pytest.raises(NotFoundException):
        commands.send_stdin(1, "x")
    assert commands.kill(os.getpid()) is False

    handle = commands.run("sleep 600", background=True)
    with pytest.raises(SandboxException, match="stdin is closed"):
        handle.send_stdin("x")
    with pytest.raises(SandboxException, match="stdin is closed"):
        commands.stream_input(handle.pid, ["x"])
    assert handle.kill()


@pytest.mark.release_only
def test_unread_input_has_a_limit(commands):
    handle = commands.run("sleep 600", background=True, stdin=True)

    def flood():
        for _ in range(40):
            handle.send_stdin("x" * 2_000_000)

    with pytest.raises(RateLimitException, match="still to read"):
        flood()
    handle.kill()


@pytest.mark.parametrize("last", ["wait", "exit"])
def test_a_kill_ends_every_descendant(commands, directory, last):
    handle = commands.run(START_CHILDREN.format(last), cwd=str(directory), background=True)
    descendants = wait_for_children(directory)
    assert handle.kill()
    assert [pid for pid in [handle.pid, *descendants] if psutil.pid_exists(pid)] == []


def test_a_timeout_ends_every_descendant_even_with_no_client_connected(commands, directory):
    commands.run(
        START_CHILDREN.format("wait"), cwd=str(directory), background=True, timeout=1.5
    ).disconnect()
    descendants = wait_for_children(directory)
    wait_until(lambda: not any(map(psutil.pid_exists, descendants)), "the descendants have ended")
    with pytest.raises(TimeoutException):
        commands.run("sleep 600", timeout=0.2)
    wait_until(lambda: not commands.list(), "the second command has ended")


def test_a_command_that_exits_leaves_its_background_jobs(workspace, commands):
    headers = {"Connect-Timeout-Ms": "1000"}
    job = int(*workspace.start_command("sleep 600 >/dev/null 2>&1 & echo $!", headers).chunks())
    assert commands.run("(sleep 1.1; echo late) & echo early").stdout == "early\nlate\n"
    assert psutil.Process(job).status() == psutil.STATUS_SLEEPING


def test_sigterm_can_be_caught_and_a_tag_finds_the_command(workspace):
    stream = workspace.start_command("trap 'exit 7' TERM; echo; while :; do sleep 1; done", tag="t")
    assert [*next(stream), *next(stream)] == ["start", "data"]
    request = {"process": {"tag": "t"}, "signal": "SIGNAL_SIGTERM"}
    assert workspace.rpc("/process.Process/SendSignal", **request) == (200, {})
    assert list(stream)[-1]["end"]["exitCode"] == 7


def test_the_deadline_of_a_connect_call_ends_only_its_own_stream(workspace, commands):
    handle = commands.run("sleep 600", background=True)
    request = {"process": {"pid": handle.pid}}
    stream = RpcStream(workspace, "/process.Process/Connect", request, {"Connect-Timeout-Ms": "50"})
    assert list(stream) == [{"start": {"pid": handle.pid}}]
    assert stream.end_message["error"]["code"] == "deadline_exceeded"
    assert handle.kill()


def test_a_slow_client_blocks_the_command_and_loses_no_output(workspace, directory):
    stream = workspace.start_command("exec seq 5000000")
    writer = psutil.Process(next(stream)["start"]["pid"])
    seen = []

    def has_stalled():
        seen.append(writer.io_counters().write_chars)
        return len(seen) > 40 and seen[-1] == seen[-40]

    wait_until(has_stalled, "the command waits")
    output = b"".join(stream.chunks())
    assert seen[-1] < len(output) / 2
    assert output == "".join(f"{n}\n" for n in range(1, 5000001)).encode()


def test_output_chunks_end_at_utf8_character_boundaries(workspace):
    command = r"printf 'a\xe2'; sleep 0.05; printf '\x82\xac'; yes 日本語😀 | head -c 700000; printf '\xf0'"
    *whole, last = workspace.start_command(command).chunks()
    assert "".join(chunk.decode() for chunk in whole) == "a€" + "日本語😀\n" * 50000
    assert last == b"\xf0"


def has_child(pid, name):
    """A login shell's profile starts short-lived children, which `process_iter` skips."""
    return {"ppid": pid, "name": name} in (
        each.info for each in psutil.process_iter(["ppid", "name"])
    )


def test_a_terminal_handles_input_resizing_and_ctrl_c(workspace, directory):
    pty = workspace.sdk.pty
    handle = pty.create(PtySize(rows=24, cols=80), cwd=str(directory))
    pty.send_stdin(handle.pid, b"stty size; command -v python; touch started; sleep 600\n")
    wait_until(lambda: has_child(handle.pid, "sleep"), "sleep runs")
    pty.resize(handle.pid, PtySize(rows=30, cols=100))
    pty.send_stdin(handle.pid, b"\x03")
    wait_until(lambda: not psutil.Process(handle.pid).children(), "Ctrl-C has ended sleep")
    pty.send_stdin(handle.pid, b"stty size; sleep 600 & disown; exit 0\n")
    shown = []
    assert handle.wait(on_pty=shown.append).exit_code == 0
    for expected in ("24 80", "30 100", f"{Path(sys.executable).parent}/python"):
        assert f"{expected}\r\n" in b"".join(shown).decode()
    assert not (workspace.cwd / ".bash_history").exists()


def test_a_terminal_is_killed_with_its_jobs(workspace, commands, directory):
    pty = workspace.sdk.pty
    handle = pty.create(PtySize(rows=24, cols=80), cwd=str(directory))
    handle.disconnect()
    again = pty.connect(handle.pid)
    with pytest.raises(SandboxException, match="as pty"):
        commands.send_stdin(handle.pid, "x")
    with pytest.raises(SandboxException, match="Ctrl-D"):
        commands.close_stdin(handle.pid)
    pty.send_stdin(handle.pid, b"sleep 600 & echo $! >pids; touch ready\n")
    [job] = wait_for_children(directory)
    assert (pty.kill(handle.pid), psutil.pid_exists(job), pty.kill(handle.pid)) == (
        True,
        False,
        False,
    )
    with pytest.raises(CommandExitException):
        again.wait()
