"""Tests directory watches, both polled (CreateWatcher) and streamed (WatchDir)."""

import asyncio
import contextlib
import os
import signal

import pytest
from e2b import AsyncSandbox

from harness.waiting import TIMEOUT_S
from harness.workspace import RpcStream

WATCH = "/filesystem.Filesystem/WatchDir"


@contextlib.contextmanager
def watching(files, directory, **options):
    """Watches a directory, and yields a function that returns the new events as "TYPE name".

    Tests do not wait before they call that function, because the server must report every change
    that happened before the call.
    """
    handle = files.watch_dir(str(directory), **options)
    yield lambda: [f"{event.type.name} {event.name}" for event in handle.get_new_events()]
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
