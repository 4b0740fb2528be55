"""Tests that requests whose client has left do no work, and leave no context or kernel behind."""

import json

import pytest

from harness.processes import named
from harness.waiting import wait_until

WAIT_FOR_GO = "while not __import__('os').path.exists('go'): __import__('time').sleep(0.01)"


def send(server, path, **body):
    """Sends a POST without reading the reply, and returns the connection."""
    connection = server.connect()
    connection.request("POST", path, json.dumps(body))
    return connection


@pytest.mark.parametrize("action", ["fork", "complete", "inspect"])
def test_queued_requests_are_dropped(server, action):
    context = server.new_context()
    running = context.start(WAIT_FOR_GO)
    running.read_until("number_of_executions")
    waiting = [send(server, f"/contexts/{context.id}/{action}", code="a") for _ in range(10)]
    wait_until(lambda: context.status()["queue_length"] == 10, "the requests are queued")
    for connection in waiting:
        connection.close()
    wait_until(lambda: context.status()["queue_length"] == 0, "the requests are dropped")
    (server.cwd / "go").touch()
    assert running.finish().error is None
    assert (context.run("1").text, len(server.contexts())) == ("1", 3)


def test_a_context_that_is_starting_is_deleted(server):
    server.environment.add_kernelspec("slow", {"argv": ["sleep", "600"]})

    def has_kernel():
        return named(server.psutil_process.children(), "sleep") != []

    connection = send(server, "/contexts", language="slow")
    wait_until(has_kernel, "the kernel has started")
    connection.close()
    wait_until(lambda: not server.contexts("slow"), "the context is deleted")
    wait_until(lambda: not has_kernel(), "the kernel is gone")


@pytest.mark.parametrize("stage", ["before", "after_in_child"])
def test_a_fork_in_progress_is_deleted(server, stage):
    context = server.new_context()
    hook = f"def hook():\n open('forking', 'w').close()\n {WAIT_FOR_GO}\n"
    assert context.run(f"{hook}__import__('os').register_at_fork({stage}=hook)").error is None
    connection = send(server, f"/contexts/{context.id}/fork")
    wait_until((server.cwd / "forking").exists, "the kernel forks")
    connection.close()
    context.status()
    (server.cwd / "go").touch()
    wait_until(lambda: "abandoned" in server.log, "the copy is deleted")
    assert (context.run("1").text, len(server.contexts())) == ("1", 3)
