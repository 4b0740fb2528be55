"""Tests that a sandbox cannot use more than its share of the host's inotify."""

import contextlib

import pytest
from e2b import RateLimitException

from harness.gateway import cell_stdout
from harness.waiting import wait_until

READ_LIMIT = "print(open('/proc/sys/user/max_inotify_{}').read())"
TAKE_INSTANCES = """
import ctypes
libc, count = ctypes.CDLL(None), 0
while count <= {share} and libc.inotify_init() >= 0:
    count += 1
print(count)
"""


def assert_can_watch(sandbox):
    handle = sandbox.files.watch_dir("/tmp")
    sandbox.files.make_dir("/tmp/seen")
    assert "seen" in [event.name for event in handle.get_new_events()]


def read_share(sandbox, things):
    share = int(cell_stdout(sandbox, READ_LIMIT.format(things)))
    with open(f"/proc/sys/fs/inotify/max_user_{things}") as total:
        assert share <= int(total.read()) // 8 + 1
    return share


def test_a_cell_gets_only_its_share_of_instances(gateway, sandbox):
    share = read_share(sandbox, "instances")
    assert cell_stdout(sandbox, TAKE_INSTANCES.format(share=share)) == str(share)
    raised = sandbox.run_code("open('/proc/sys/user/max_inotify_instances', 'w')")
    assert raised.error is not None
    with pytest.raises(RateLimitException, match=f"the limit is {share} .*max_user_instances"):
        sandbox.files.watch_dir("/tmp")
    with gateway.create() as other:
        assert_can_watch(other)


def test_a_watcher_gets_only_its_share_of_watches(gateway, sandbox):
    share = read_share(sandbox, "watches")
    cell_stdout(sandbox, f"import os\nfor n in range({share}): os.makedirs(f'big/{{n}}')")
    with pytest.raises(RateLimitException, match=f"the limit is {share} .*max_user_watches"):
        sandbox.files.watch_dir("big", recursive=True)
    with gateway.create() as other:
        assert_can_watch(other)


def test_a_watcher_that_outgrows_the_share_gives_its_watches_back_unpolled(sandbox):
    share = read_share(sandbox, "watches")
    sandbox.files.make_dir("growing")
    handle = sandbox.files.watch_dir("growing", recursive=True)
    cell_stdout(sandbox, f"import os\nfor n in range({share}): os.mkdir(f'growing/{{n}}')")

    def can_watch():
        with contextlib.suppress(RateLimitException):
            return sandbox.files.watch_dir("/tmp")

    def poll_for_ever():
        while True:
            handle.get_new_events()

    wait_until(can_watch, "the watches are given back")
    with pytest.raises(RateLimitException, match="max_user_watches"):
        poll_for_ever()


def test_a_sandbox_full_of_watchers_leaves_others_free_to_watch(gateway, sandbox):
    for _ in range(1024):
        sandbox.files.watch_dir("/tmp")
    with pytest.raises(RateLimitException, match="the limit is 1024"):
        sandbox.files.watch_dir("/tmp")
    with gateway.create() as other:
        assert_can_watch(other)
