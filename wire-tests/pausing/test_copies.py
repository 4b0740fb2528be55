"""Snapshots and forks of sandboxes."""

from pathlib import Path

import pytest
from e2b import SandboxException, Template
from e2b_code_interpreter import Sandbox

from harness.gateway import cell_stdout, command_stdout
from harness.images import stored_names
from harness.pausing import first_stderr, gateway_on, has_no_orphans
from harness.server import RECENT_NODE
from harness.waiting import wait_until

DRAW = "import random; print(random.random())"


def test_forks_have_the_files_and_contexts_of_one_moment_and_the_source_goes_on(gateway, kind):
    with gateway.create(kind, envs={"MINE": "kept"}, metadata={"a": "b"}) as source:
        other = source.create_code_context(cwd="/tmp")
        source.run_code("x = 6")
        source.run_code("y = 7", context=other)
        source.run_code("z=1", language="bash")
        source.files.write("note", "before")
        sleeper = source.commands.run("exec sleep 600", background=True)
        forks = source.fork(count=2, timeout=60)
        source.files.write("note", "after")
        assert [process.pid for process in source.commands.list()] == [sleeper.pid]

        for number, fork in enumerate(forks):
            assert "not its running commands" in first_stderr(fork)
            assert "without its state" in first_stderr(fork, language="bash")
            assert (fork.run_code("x").text, fork.run_code("y", context=other).text) == ("6", "7")
            variables = "import os; print(os.environ['MINE'], os.environ['E2B_SANDBOX_ID'])"
            assert cell_stdout(fork, variables) == f"kept {fork.sandbox_id}"
            assert (fork.files.read("note"), fork.commands.list()) == ("before", [])
            assert fork.get_info().metadata == {"a": "b"}
            fork.files.write("note", str(number))
        assert len({cell_stdout(each, DRAW) for each in (source, *forks)}) == 1
        assert len({each.traffic_access_token for each in (source, *forks)}) == 3

        source.kill()
        [grandchild] = forks[0].fork(timeout=60)
        forks[0].kill()
        grandchild.pause()
        grandchild.connect(on_resume="reboot")
        assert [each.files.read("note") for each in (grandchild, forks[1])] == ["0", "1"]
        for each in (grandchild, forks[1]):
            each.kill()
    wait_until(lambda: has_no_orphans(gateway.state_dir), "the copies' files are removed")


def test_a_snapshot_is_a_template_until_it_is_deleted(gateway, kind):
    with gateway.create(kind, envs={"A": "old", "B": "old"}) as source:
        source.run_code("import random; random.seed(1); x = 6")
        source.files.write("note", "text")
        snapshot = source.create_snapshot()
        assert (snapshot.names, snapshot.snapshot_id.endswith(":default")) == ([], True)
        assert source.list_snapshots().next_items() == [snapshot]

    copies = [gateway.create(snapshot.snapshot_id, envs={"B": "new"}) for _ in range(2)]
    for copy in copies:
        assert "is a copy" in first_stderr(copy)
        assert (copy.run_code("x").text, command_stdout(copy, "cat note; echo $A $B")) == (
            "6",
            "textold new",
        )
    assert len({cell_stdout(copy, DRAW) for copy in copies}) == 2
    with pytest.raises(SandboxException, match="kill it first"):
        Sandbox.delete_snapshot(snapshot.snapshot_id, **gateway.options)
    for copy in copies:
        copy.kill()
    assert [Sandbox.delete_snapshot(snapshot.snapshot_id, **gateway.options) for _ in "ab"] == [
        True,
        False,
    ]
    wait_until(lambda: has_no_orphans(gateway.state_dir), "the snapshot's files are removed")


def test_a_name_keeps_one_snapshot_for_each_tag(gateway):
    def note_in(name):
        with gateway.create(name) as copy:
            assert copy.run_code("'secret' in dir()").text == "False"
            assert not copy.files.exists("/var/tmp/.cellrun-contexts")
            return copy.files.read("note")

    with gateway.create("base") as source:
        source.run_code("secret = 1")
        source.fork()[0].kill()  # leaves a saved context among the source's files
        for name in (" Work ", "work:v1", "WORK"):
            source.files.write("note", name)
            snapshot = source.create_snapshot(name, mode="filesystem")
        assert (snapshot.snapshot_id, snapshot.names) == ("work:default", ["work:default"])
        with pytest.raises(SandboxException, match="gateway's settings"):
            source.create_snapshot("base")
    found = Sandbox.list_snapshots(name="work", **gateway.options).next_items()
    assert [item.snapshot_id for item in found] == ["work:default", "work:v1"]
    assert (note_in("work"), note_in("work:v1")) == ("WORK", "work:v1")
    assert [Sandbox.delete_snapshot("work:v1", **gateway.options) for _ in "ab"] == [True, False]
    assert note_in("work") == "WORK"


def test_the_start_command_runs_again_and_cannot_keep_the_files_from_coming_back(gateway):
    start = "echo started >>starts; test ! -e broken"
    gateway.build(
        Template().from_image("small").set_start_cmd(start, "test -e starts -a ! -e broken"), "app"
    )
    with gateway.create("app") as source:
        source.create_snapshot("of-app")
        with gateway.create("of-app") as copy:
            wait_until(lambda: copy.files.read("starts") == "started\n" * 2, "it has run twice")
        source.files.write("broken", "")
        source.pause(mode="filesystem")
        source.connect()
        assert "exited with status 1" in source.files.read("/var/log/cellrun-start.log")

    gateway.build(Template().from_template("of-app").run_cmd("mv starts earlier"), "on-top")
    with gateway.create("on-top") as sandbox:
        assert sandbox.files.read("earlier") == "started\n"


def test_forks_of_an_image_sandbox_share_one_copy_of_its_files(gateway):
    with gateway.create("image") as source:
        source.commands.run("dd if=/dev/urandom of=large bs=1M count=20")
        before = set(stored_names(gateway.state_dir, "layers"))
        forks = source.fork(count=3, timeout=60)
        assert len(set(stored_names(gateway.state_dir, "layers")) - before) == 1
        for fork in forks:
            assert fork.files.get_info("large").size == 20 << 20
            assert fork.get_metrics()[-1].disk_used < 5 << 20
            fork.kill()


@pytest.mark.release_only
def test_a_package_that_the_source_installed_is_in_its_copy(gateway):
    with gateway.create("base") as source:
        source.commands.run(
            "cd /opt/sandbox/venv/lib/*/site-packages; echo 'class Thing: pass' >mine.py"
        )
        source.run_code("import mine; thing = mine.Thing()")
        with source.fork()[0] as fork:
            assert fork.run_code("type(thing).__name__").text == "Thing"


def test_forks_past_the_slots_fail_one_by_one(build, state_dir):
    with gateway_on(build, state_dir, "--max-sandboxes=2", "--slot-wait=0.1s") as gateway:
        results = gateway.create("base").fork(count=2)
        assert sorted(type(result).__name__ for result in results) == [
            "RateLimitException",
            "Sandbox",
        ]


@pytest.mark.release_only
def test_the_javascript_sdk_pauses_copies_and_uses_volumes(gateway):
    script = Path(__file__).parents[1] / "js/pausing.test.js"
    assert "pass 1" in gateway.run_client(RECENT_NODE, "--test", script)
