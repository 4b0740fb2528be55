"""Commands and terminals."""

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
from harness.workspace import Feed

# A plain child, one in a group of its own, and a daemon with nothing of its parent's.
FAMILY = """
sleep 600 & echo $! >>pids
set -m; sleep 600 & echo $! >>pids; set +m
(setsid env -i sleep 600 >/dev/null 2>&1 & echo $! >>pids)
touch ready; {}
"""


def family_in(place):
    wait_until((place / "ready").exists, "the command has started its children")
    return [int(pid) for pid in (place / "pids").read_text().split()]


def test_output_variables_and_directory(commands, place):
    lines = []
    result = commands.run(
        'echo "$A"; pwd >&2; cat', envs={"A": "é $b"}, cwd=place.name, on_stdout=lines.append
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("é $b\n", f"{place}\n", 0)
    assert lines == ["é $b\n"]


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [("exit 3", 3, "exit status 3"), ("kill -9 $$", -1, "signal: killed")],
)
def test_a_failure_has_its_code(commands, command, code, error):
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


def test_stdin_list_and_connect(commands):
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


def test_refusals_have_their_classes(commands):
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
    with pytest.raises(SandboxException, match="StreamInput is not offered"):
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
def test_a_kill_ends_every_descendant(commands, place, last):
    handle = commands.run(FAMILY.format(last), cwd=str(place), background=True)
    family = family_in(place)
    assert handle.kill()
    assert [pid for pid in [handle.pid, *family] if psutil.pid_exists(pid)] == []


def test_a_timeout_ends_every_descendant_even_without_a_listener(commands, place):
    commands.run(FAMILY.format("wait"), cwd=str(place), background=True, timeout=1.5).disconnect()
    family = family_in(place)
    wait_until(lambda: not any(map(psutil.pid_exists, family)), "all have ended")
    with pytest.raises(TimeoutException):
        commands.run("sleep 600", timeout=0.2)
    wait_until(lambda: not commands.list(), "that one has ended too")


def test_a_command_that_exits_leaves_its_background_jobs(workspace, commands):
    headers = {"Connect-Timeout-Ms": "1000"}
    job = int(*workspace.start_command("sleep 600 >/dev/null 2>&1 & echo $!", headers).chunks())
    assert commands.run("(sleep 1.1; echo late) & echo early").stdout == "early\nlate\n"
    assert psutil.Process(job).status() == psutil.STATUS_SLEEPING


def test_sigterm_can_be_caught_and_a_tag_finds_the_command(workspace):
    feed = workspace.start_command("trap 'exit 7' TERM; echo; while :; do sleep 1; done", tag="t")
    assert [*next(feed), *next(feed)] == ["start", "data"]
    order = {"process": {"tag": "t"}, "signal": "SIGNAL_SIGTERM"}
    assert workspace.rpc("/process.Process/SendSignal", **order) == (200, {})
    assert list(feed)[-1]["end"]["exitCode"] == 7


def test_a_listeners_deadline_ends_only_its_own_stream(workspace, commands):
    handle = commands.run("sleep 600", background=True)
    order = {"process": {"pid": handle.pid}}
    feed = Feed(workspace, "/process.Process/Connect", order, {"Connect-Timeout-Ms": "50"})
    assert list(feed) == [{"start": {"pid": handle.pid}}]
    assert feed.last["error"]["code"] == "deadline_exceeded"
    assert handle.kill()


def test_a_slow_client_slows_the_command_and_loses_nothing(workspace, place):
    feed = workspace.start_command("exec seq 5000000")
    writer = psutil.Process(next(feed)["start"]["pid"])
    seen = []

    def has_stalled():
        seen.append(writer.io_counters().write_chars)
        return len(seen) > 40 and seen[-1] == seen[-40]

    wait_until(has_stalled, "the command waits")
    output = b"".join(feed.chunks())
    assert seen[-1] < len(output) / 2
    assert output == "".join(f"{n}\n" for n in range(1, 5000001)).encode()


def test_chunks_are_cut_between_characters(workspace):
    command = r"printf 'a\xe2'; sleep 0.05; printf '\x82\xac'; yes 日本語😀 | head -c 700000; printf '\xf0'"
    *whole, last = workspace.start_command(command).chunks()
    assert "".join(chunk.decode() for chunk in whole) == "a€" + "日本語😀\n" * 50000
    assert last == b"\xf0"


def test_a_terminal(workspace, place):
    pty = workspace.sdk.pty
    handle = pty.create(PtySize(rows=24, cols=80), cwd=str(place))
    pty.send_stdin(handle.pid, b"stty size; command -v python; touch started; sleep 600\n")
    wait_until(
        lambda: "sleep" in [child.name() for child in psutil.Process(handle.pid).children()],
        "it runs",
    )
    pty.resize(handle.pid, PtySize(rows=30, cols=100))
    pty.send_stdin(handle.pid, b"\x03")
    wait_until(lambda: not psutil.Process(handle.pid).children(), "Ctrl-C has ended it")
    pty.send_stdin(handle.pid, b"stty size; sleep 600 & disown; exit 0\n")
    shown = []
    assert handle.wait(on_pty=shown.append).exit_code == 0
    for expected in ("24 80", "30 100", f"{Path(sys.executable).parent}/python"):
        assert f"{expected}\r\n" in b"".join(shown).decode()
    assert not (workspace.cwd / ".bash_history").exists()


def test_a_terminal_is_killed_with_its_jobs(workspace, commands, place):
    pty = workspace.sdk.pty
    handle = pty.create(PtySize(rows=24, cols=80), cwd=str(place))
    handle.disconnect()
    again = pty.connect(handle.pid)
    with pytest.raises(SandboxException, match="as pty"):
        commands.send_stdin(handle.pid, "x")
    with pytest.raises(SandboxException, match="Ctrl-D"):
        commands.close_stdin(handle.pid)
    pty.send_stdin(handle.pid, b"sleep 600 & echo $! >pids; touch ready\n")
    [job] = family_in(place)
    assert (pty.kill(handle.pid), psutil.pid_exists(job), pty.kill(handle.pid)) == (
        True,
        False,
        False,
    )
    with pytest.raises(CommandExitException):
        again.wait()
