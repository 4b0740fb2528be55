"""Both kinds of watch."""

import asyncio
import contextlib
import os
import signal

import pytest
from e2b import AsyncSandbox

from harness.waiting import PATIENCE_S
from harness.workspace import Feed

WATCH = "/filesystem.Filesystem/WatchDir"


@contextlib.contextmanager
def watching(files, place, **options):
    """Gives a function for the new events, which must hold all that happened before the call."""
    handle = files.watch_dir(str(place), **options)
    yield lambda: [f"{event.type.name} {event.name}" for event in handle.get_new_events()]
    handle.stop()


def test_an_upload_is_a_plain_write_to_its_target(files, place):
    with watching(files, place) as news:
        files.write(f"{place}/f", "1", metadata={"a": "b"})
        assert news() == ["CREATE f", "WRITE f"]
        files.write(f"{place}/f", "2")
        assert news() == ["WRITE f"]
        assert news() == []


def test_every_kind_of_event(files, place):
    with watching(files, place) as news:
        (place / "a").write_text("x")
        (place / "a").chmod(0o600)
        (place / "a").rename(place / "b")
        (place / "b").unlink()
        files.write(f"{place}/sub/unseen", "x")
        assert news() == [
            "CREATE a",
            "WRITE a",
            "CHMOD a",
            "RENAME a",
            "CREATE b",
            "REMOVE b",
            "CREATE sub",
        ]


def test_a_recursive_watch_follows_new_and_moved_directories(files, place):
    (place / "old/deep").mkdir(parents=True)
    with watching(files, place, recursive=True) as news:
        files.write(f"{place}/new/deep/f", "x")
        assert set(news()) == {
            "CREATE new",
            "CREATE new/deep",
            "CREATE new/deep/f",
            "WRITE new/deep/f",
        }
        (place / "old").rename(place / "moved")
        (place / "moved/deep/d").mkdir()
        assert news() == ["RENAME old", "CREATE moved", "CREATE moved/deep/d"]
        outside = place.with_suffix(".outside")
        (place / "moved").rename(outside)
        (outside / "deep/unseen").mkdir()
        assert news() == ["RENAME moved"]


def test_no_event_of_a_burst_is_lost(files, place):
    with watching(files, place) as news:
        for number in range(3000):
            os.mkdir(f"{place}/{number}")
        assert news() == [f"CREATE {number}" for number in range(3000)]


def test_a_removed_watcher_is_not_found(workspace, place):
    _, made = workspace.rpc("/filesystem.Filesystem/CreateWatcher", path=str(place))
    assert workspace.rpc("/filesystem.Filesystem/RemoveWatcher", **made) == (200, {})
    status, error = workspace.rpc("/filesystem.Filesystem/GetWatcherEvents", **made)
    assert (status, error["code"]) == (404, "not_found")


def test_the_async_sdk_gets_a_stream_with_entries(workspace, place):
    async def use():
        sandbox = await AsyncSandbox.create(**workspace.sdk_options)
        events = asyncio.Queue()
        handle = await sandbox.files.watch_dir(str(place), events.put_nowait, include_entry=True)
        await sandbox.files.write(f"{place}/f", "four")
        event = await asyncio.wait_for(events.get(), PATIENCE_S)
        await handle.stop()
        return event

    event = asyncio.run(use())
    assert (event.type.name, event.name, event.entry.size) == ("CREATE", "f", 4)


def test_a_stream_starts_keeps_alive_and_meets_its_deadline(workspace, place):
    headers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "1900"}
    feed = Feed(workspace, WATCH, {"path": str(place)}, headers)
    assert list(feed) == [{"start": {}}, {"keepalive": {}}]
    assert feed.last["error"]["code"] == "deadline_exceeded"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"path": "missing"}, "not_found"),
        ({"path": 7}, "invalid_argument"),
        (b"\0\0\0\0\x09{}", "invalid_argument"),
    ],
)
def test_a_stream_that_cannot_start_says_so_in_its_last_frame(workspace, message, code):
    feed = Feed(workspace, WATCH, message)
    assert (list(feed), feed.last["error"]["code"]) == ([], code)


def test_a_backlog_of_events_comes_whole_and_in_order(workspace, files, place):
    names = [str(number) for number in range(4500)]
    with watching(files, place) as news:
        workspace.process.send_signal(signal.SIGSTOP)
        try:
            for name in names:
                os.mknod(place / name)
        finally:
            workspace.process.send_signal(signal.SIGCONT)
        assert news() == [f"CREATE {name}" for name in names]
