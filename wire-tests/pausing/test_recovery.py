"""What a sandbox keeps when something goes wrong between one pause and the next."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.gateway import command_stdout
from harness.images import temporary_state_dir
from harness.pausing import connect, first_stderr, gateway_on, info
from harness.prerequisites import require_root
from harness.processes import matching, named
from harness.waiting import wait_until


@pytest.fixture(scope="module")
def gateway(build):
    """A gateway that drops a sandbox's processes as soon as it is paused."""
    require_root()
    options = ["--frozen-timeout=1ms", "--save-timeout=2s"]
    with temporary_state_dir() as state_dir, gateway_on(build, state_dir, *options) as running:
        yield running


@pytest.fixture
def sandbox(gateway):
    with gateway.create("base") as created:
        created.run_code("x = 6")
        yield created


def resume_from_disk(gateway, sandbox):
    sandbox.pause()
    wait_until(lambda: "processesDropped" in info(gateway, sandbox.sandbox_id), "it is dropped")
    connect(gateway, sandbox.sandbox_id)


def server_of(gateway):
    """Returns the process of the server in the gateway's only sandbox."""
    return matching(named(gateway.descendants(), "cellrun"), lambda p: "serve" in p.cmdline())[0]


def test_a_state_that_fails_to_load_is_tried_again_after_the_next_pause(gateway, sandbox):
    crash = 'eval, (\'__import__("os").path.exists("/tmp/break") and __import__("os")._exit(1)\',)'
    sandbox.run_code(f"class Fragile:\n def __reduce__(self): return {crash}\nfragile = Fragile()")
    sandbox.files.write("/tmp/break", "")
    resume_from_disk(gateway, sandbox)
    client = gateway.sandbox_client(
        gateway.call("POST", f"/sandboxes/{sandbox.sandbox_id}/connect", {}).json
    )
    wait_until(
        lambda: client.call("POST", "/contexts/default/complete", {"code": "x"}).status == 200,
        "the restore has failed",
    )
    sandbox.files.remove("/tmp/break")
    resume_from_disk(gateway, sandbox)
    assert "without its state" not in first_stderr(sandbox)
    assert sandbox.run_code("x").text == "6"


def test_a_resumed_sandbox_that_dies_goes_back_to_its_last_pause(gateway, sandbox):
    resume_from_disk(gateway, sandbox)
    sandbox.run_code("x = 7")
    server_of(gateway).kill()
    wait_until(lambda: info(gateway, sandbox.sandbox_id)["state"] == "paused", "it is paused")
    connect(gateway, sandbox.sandbox_id)
    assert "the state of its last pause" in first_stderr(sandbox)
    assert sandbox.run_code("x").text == "6"


def test_a_server_that_does_not_answer_leaves_the_earlier_save_and_a_lasting_notice(
    gateway, sandbox
):
    resume_from_disk(gateway, sandbox)
    sandbox.run_code("x = 7")
    server_of(gateway).suspend()
    resume_from_disk(gateway, sandbox)
    resume_from_disk(gateway, sandbox)
    assert "the state of an earlier save" in first_stderr(sandbox)
    assert sandbox.run_code("x").text == "6"


def test_a_users_file_may_have_a_name_like_ours(gateway, sandbox):
    sandbox.files.write("/tmp/cellrun-output/a", "kept")
    resume_from_disk(gateway, sandbox)
    assert sandbox.files.read("/tmp/cellrun-output/a") == "kept"


def test_a_cell_waits_while_its_sandbox_is_copied(gateway, sandbox):
    slow = "class Slow:\n def __reduce__(self):\n  open('/tmp/saving', 'w'); __import__('time').sleep(0.5); return int, ()\nslow = Slow()"
    sandbox.run_code(slow, context=sandbox.create_code_context())
    with ThreadPoolExecutor() as pool:
        forks = pool.submit(sandbox.fork)
        wait_until(lambda: sandbox.files.exists("/tmp/saving"), "the save has begun")
        sandbox.run_code("x = 7; open('/tmp/changed', 'w')")
    with forks.result()[0] as fork:
        assert (fork.run_code("x").text, fork.files.exists("/tmp/changed")) == ("6", False)


def test_a_sandbox_says_that_only_its_files_were_saved(gateway, sandbox):
    sandbox.pause(mode="filesystem")
    connect(gateway, sandbox.sandbox_id)
    assert "only this sandbox's files were saved" in first_stderr(sandbox)
    assert command_stdout(sandbox, "echo works") == "works"
