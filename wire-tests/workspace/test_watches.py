"""Tests directory watches, both polled (CreateWatcher) and streamed (WatchDir)."""

import asyncio
import contextlib
import ctypes
import os
import random
import signal
import tempfile
from pathlib import Path

import pytest
from e2b import AsyncSandbox, RateLimitException

from harness.waiting import TIMEOUT_S, wait_until
from harness.workspace import RpcStream, checked_workspace

WATCH = "/filesystem.Filesystem/WatchDir"


@contextlib.contextmanager
def watching(files, directory, **options):
    """Watches a directory, and yields a function that returns the new events as "TYPE name".

    Tests do not wait before they call that function, because the server must report every change
    that happened before the call.
    """
    handle = files.watch_dir(str(directory), **options)
    try:
        yield lambda: [f"{event.type.name} {event.name}" for event in handle.get_new_events()]
    finally:
        handle.stop()


def test_an_upload_is_reported_as_a_plain_write_to_its_target(files, directory):
    with watching(files, directory) as new_events:
        files.write(f"{directory}/f", "1", metadata={"a": "b"})
        assert new_events() == ["CREATE f", "WRITE f"]
        files.write(f"{directory}/f", "2")
        assert new_events() == ["WRITE f"]
        assert new_events() == []


def test_every_kind_of_event_is_reported(files, directory):
    with watching(files, directory) as new_events:
        (directory / "a").write_text("x")
        (directory / "a").chmod(0o600)
        (directory / "a").rename(directory / "b")
        (directory / "b").unlink()
        files.write(f"{directory}/sub/unseen", "x")
        assert new_events() == [
            "CREATE a",
            "WRITE a",
            "CHMOD a",
            "RENAME a",
            "CREATE b",
            "REMOVE b",
            "CREATE sub",
        ]


def test_a_recursive_watch_follows_new_and_moved_directories(files, directory):
    (directory / "old/deep").mkdir(parents=True)
    with watching(files, directory, recursive=True) as new_events:
        files.write(f"{directory}/new/deep/f", "x")
        assert set(new_events()) == {
            "CREATE new",
            "CREATE new/deep",
            "CREATE new/deep/f",
            "WRITE new/deep/f",
        }
        (directory / "old").rename(directory / "moved")
        (directory / "moved/deep/d").mkdir()
        assert new_events() == ["RENAME old", "CREATE moved", "CREATE moved/deep/d"]
        outside = directory.with_suffix(".outside")
        (directory / "moved").rename(outside)
        (outside / "deep/unseen").mkdir()
        assert new_events() == ["RENAME moved"]


def test_no_event_of_a_burst_is_lost(files, directory):
    with watching(files, directory) as new_events:
        for number in range(3000):
            os.mkdir(f"{directory}/{number}")
        assert new_events() == [f"CREATE {number}" for number in range(3000)]


def test_a_removed_watcher_is_not_found(workspace, directory):
    _, watcher = workspace.rpc("/filesystem.Filesystem/CreateWatcher", path=str(directory))
    assert workspace.rpc("/filesystem.Filesystem/RemoveWatcher", **watcher) == (200, {})
    status, error = workspace.rpc("/filesystem.Filesystem/GetWatcherEvents", **watcher)
    assert (status, error["code"]) == (404, "not_found")


def test_the_async_sdk_gets_a_stream_with_entries(workspace, directory):
    async def use():
        sandbox = await AsyncSandbox.create(**workspace.sdk_options)
        events = asyncio.Queue()
        handle = await sandbox.files.watch_dir(
            str(directory), events.put_nowait, include_entry=True
        )
        await sandbox.files.write(f"{directory}/f", "four")
        event = await asyncio.wait_for(events.get(), TIMEOUT_S)
        await handle.stop()
        return event

    event = asyncio.run(use())
    assert (event.type.name, event.name, event.entry.size) == ("CREATE", "f", 4)


def test_a_stream_sends_start_and_keepalive_and_ends_at_its_deadline(workspace, directory):
    headers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "1900"}
    stream = RpcStream(workspace, WATCH, {"path": str(directory)}, headers)
    assert list(stream) == [{"start": {}}, {"keepalive": {}}]
    assert stream.end_message["error"]["code"] == "deadline_exceeded"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"path": "missing"}, "not_found"),
        ({"path": 7}, "invalid_argument"),
        (b"\0\0\0\0\x09{}", "invalid_argument"),
    ],
)
def test_a_stream_that_cannot_start_has_the_error_in_its_end_message(workspace, message, code):
    stream = RpcStream(workspace, WATCH, message)
    assert (list(stream), stream.end_message["error"]["code"]) == ([], code)


def test_a_backlog_of_events_arrives_complete_and_in_order(workspace, files, directory):
    names = [str(number) for number in range(4500)]
    with watching(files, directory) as new_events:
        workspace.process.send_signal(signal.SIGSTOP)
        try:
            for name in names:
                os.mknod(directory / name)
        finally:
            workspace.process.send_signal(signal.SIGCONT)
        assert new_events() == [f"CREATE {name}" for name in names]


def watch_count(server):
    """Returns how many inotify watches the server holds."""
    count = 0
    for info in Path(f"/proc/{server.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += info.read_text().count("inotify wd:")
    return count


def test_watchers_of_one_directory_are_independent(workspace, files, directory):
    with watching(files, directory) as first:
        (directory / "early").mkdir()
        with watching(files, directory, recursive=True) as second:
            (directory / "early/deep").mkdir()
            assert (first(), second()) == (["CREATE early"], ["CREATE early/deep"])
        wait_until(lambda: watch_count(workspace) == 1, "only the first watcher's watch is left")
        (directory / "late").mkdir()
        assert first() == ["CREATE late"]


def test_a_directory_that_leaves_the_tree_gives_back_its_watches(workspace, files, directory):
    (directory / "a/b/c").mkdir(parents=True)
    with watching(files, directory, recursive=True) as new_events:
        (directory / "a").rename(directory.with_suffix(".outside"))
        assert (new_events(), new_events()) == (["RENAME a"], [])
        wait_until(lambda: watch_count(workspace) == 1, "only the root's watch is left")


@pytest.fixture
def memory_directory():
    """A directory on a tmpfs, where thousands of directories are quick to make and remove."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        yield Path(path)


@pytest.mark.release_only
def test_a_rename_costs_the_same_however_many_directories_are_watched(files, memory_directory):
    """Each rename moves 8,000 directories, so any work for each of them would hit the timeout."""
    directory = memory_directory
    for number in range(8000):
        os.makedirs(f"{directory}/0/{number}")
    with watching(files, directory, recursive=True) as new_events:
        for number in range(16_000):
            os.rename(f"{directory}/{number}", f"{directory}/{number + 1}")
            if number % 4000 == 3999:
                assert len(new_events()) == 8000
        (directory / "16000/7/d").mkdir()
        assert new_events() == ["CREATE 16000/7/d"]


@pytest.mark.parametrize("seed", [3, 10, 24, 48])
def test_every_directory_is_watched_under_its_name_after_random_changes(
    workspace, files, directory, seed
):
    choose = random.Random(seed).choice
    root = directory / "root"
    root.mkdir()

    def exchange(a, b):
        ctypes.CDLL(None).renameat2(-1, bytes(a), -1, bytes(b), 2)

    def change():
        paths = [f"{path}/{choose('abc')}" for path in sorted(p for p, _, _ in os.walk(directory))]
        a, b = Path(choose(paths)), Path(choose(paths))
        with contextlib.suppress(OSError):
            choose(
                [a.mkdir, a.rmdir, lambda: a.rename(b), lambda: b.rename(a), lambda: exchange(a, b)]
            )()

    with watching(files, root, recursive=True) as new_events:
        for round_number in range(6):
            if round_number % 2:
                workspace.process.send_signal(signal.SIGSTOP)
            for _ in range(60):
                change()
            workspace.process.send_signal(signal.SIGCONT)
            new_events()
            new_events()
            probes = [path / "probe" for path in directory.rglob("*")]
            for probe in probes:
                os.mknod(probe)
            inside = [probe.relative_to(root) for probe in probes if probe.is_relative_to(root)]
            assert new_events() == [f"CREATE {probe}" for probe in inside]
            for probe in probes:
                probe.unlink()


def test_only_a_watcher_that_is_not_polled_expires(build):
    with checked_workspace(build, "--watcher-timeout=1s") as server:
        (server.cwd / "other").mkdir()
        with watching(server.sdk.files, server.cwd / "other") as new_events:
            _, forgotten = server.rpc("/filesystem.Filesystem/CreateWatcher")
            wait_until(lambda: not new_events() and watch_count(server) == 1, "one has expired")
        status, error = server.rpc("/filesystem.Filesystem/GetWatcherEvents", **forgotten)
        assert (status, "--watcher-timeout" in error["message"]) == (404, True)


@pytest.mark.release_only
def test_uncollected_events_are_kept_up_to_32_mib(files, workspace, directory):
    """Neither client reads until the end. A third watcher keeps the test from outrunning Linux."""
    deep = directory.joinpath(*["d" * 250] * 12)
    deep.mkdir(parents=True)
    polled = files.watch_dir(str(directory), recursive=True)
    stream = RpcStream(workspace, WATCH, {"path": str(directory), "recursive": True})
    next(stream)
    with watching(files, deep) as new_events:
        for number in range(18_000):
            os.mknod(deep / str(number))
            if number % 2000 == 0:
                new_events()

    streamed = [event["filesystem"]["name"] for event in stream]
    assert "over 32 MiB" in stream.end_message["error"]["message"]
    collected = []
    with pytest.raises(RateLimitException, match="over 32 MiB"):  # noqa: PT012
        while True:
            collected += [event.name for event in polled.get_new_events()]
    for names in (streamed, collected):
        assert len(names) > 10_000
        assert [int(name.rpartition("/")[2]) for name in names] == list(range(len(names)))
