"""The store over time: restarts, crashes, limits on builds, pruning, and earlier formats."""

import os
import random
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest
from e2b import BuildException, Template

from harness.gateway import checked_gateway, command_stdout, gateway_command
from harness.images import extract_fixture, images, stored_names
from harness.waiting import wait_until


def small():
    return Template().from_image("small")


def gateway_on(build, state_dir, *arguments, **options):
    return checked_gateway(build, f"--state-dir={state_dir}", "--pool=0", *arguments, **options)


def scratch_of_sandboxes(state_dir):
    return list(state_dir.glob("images/tmp/*/[0-9]*"))


def test_a_store_in_format_1_opens_whole(build, state_dir):
    extract_fixture("store-1.tar.gz", state_dir)
    assert images(build, state_dir, "list").stdout.split()[0] == "small"
    with gateway_on(build, state_dir) as gateway:
        assert [tag.tag for tag in Template.get_tags("app", **gateway.options)] == ["default", "v1"]
        [record] = Template.list_builds("app", **gateway.options).next_items()
        status = gateway.call("GET", f"/templates/app/builds/{record.build_id}/status").json
        assert status["logEntries"][-1]["message"] == "Built app"
        with gateway.create("app:v1") as sandbox:
            assert sandbox.get_info().memory_mb == 512
            assert (sandbox.files.read("made"), sandbox.files.get_info("made").owner) == (
                "yes\n",
                "builder",
            )
            assert [found.name for found in sandbox.files.list("/data")] == ["renamed"]
            assert sandbox.files.read("/data/renamed/inner") == "inner"


def test_two_gateways_share_templates_and_pools_hide_the_ready_command(build, small_state):
    with (
        gateway_on(build, small_state) as first,
        gateway_on(build, small_state, "--pool=1") as second,
    ):
        first.build(
            small().set_start_cmd("touch /tmp/up; exec sleep 4322", "test -e /tmp/up"), "app"
        )
        second.create("app").kill()

        def started_commands():
            processes = psutil.process_iter(["cmdline"])
            return [
                process for process in processes if process.info["cmdline"] == ["sleep", "4322"]
            ]

        wait_until(started_commands, "a spare has run the start command")
        assert Template.delete("app", **first.options)
        wait_until(lambda: not started_commands(), "the deleted template's spare has ended")


def test_a_failed_build_leaves_no_files(build, small_state):
    fill = "dd if=/dev/zero of=big$RANDOM bs=1M count=15"
    with gateway_on(build, small_state, "--disk-mb=20", "--build-timeout=4s") as gateway:
        for command, cause in {
            f"{fill}; false": "exit status 1",
            f"{fill}; {fill}": "passed the limit of 20 MiB",
            f"{fill}; sleep 600": "longer than --build-timeout",
        }.items():
            with pytest.raises(BuildException, match=cause):
                gateway.build(small().run_cmd(command), "app")
            wait_until(
                lambda: not scratch_of_sandboxes(small_state), "the step's files are removed"
            )
            assert len(stored_names(small_state, "layers")) == 1
    assert stored_names(small_state, "tmp") == []


def test_layers_last_as_long_as_something_needs_them(build, small_state):
    with gateway_on(build, small_state) as gateway:
        for version in ("one", "two"):
            gateway.build(small().run_cmd("touch shared").run_cmd(f"touch {version}"), "app")
        assert images(build, small_state, "remove", "small").returncode == 0
        wait_until(
            lambda: images(build, small_state, "prune").stdout == "removed 1 layer\n",
            "pruning works",
        )
        with gateway.create("app") as sandbox:
            assert command_stdout(sandbox, "ls") == "shared\ntwo"
        Template.delete("app", **gateway.options)
        wait_until(lambda: not stored_names(small_state, "layers"), "the layers are removed")


@pytest.mark.release_only
def test_a_gateway_that_is_killed_during_builds_leaves_a_store_that_works(build, small_state):
    def template(number):
        steps = small().run_cmd(f"echo {number} >number; for i in {{1..300}}; do echo $i; done")
        return steps.set_user("other").run_cmd("touch last")

    seed = int(os.environ.get("SEED", "1"))
    delays = random.Random(seed)
    for number in range(4):
        with gateway_on(build, small_state) as gateway:
            gateway.build(small().run_cmd(f": {number}"), "finished")
            for name in ("first", "second"):
                Template.build_in_background(template(f"{name}{number}"), name, **gateway.options)
            time.sleep(delays.uniform(0, 0.25))  # picks the point of the kill
            gateway.stop(signal.SIGKILL)
        assert stored_names(small_state, "tmp") == []

    with gateway_on(build, small_state) as gateway:
        statuses = {
            item.build_status.value for item in Template.list(**gateway.options).next_items()
        }
        assert statuses <= {"ready", "error"}
        gateway.build(template("first3"), "first")
        with gateway.create("first") as sandbox:
            assert command_stdout(sandbox, "cat ../user/number; ls") == "first3\nlast"
    with closing(sqlite3.connect(small_state / "images/records.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        recorded = sorted(row[0] for row in database.execute("SELECT id FROM layers"))
    assert recorded == stored_names(small_state, "layers")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--image=unknown", "there is no image unknown in"),
        ("--runtime=no-such-runtime", "images need no-such-runtime"),
    ],
)
def test_a_gateway_does_not_start_without_its_image_or_runtime(
    build, small_state, argument, message
):
    arguments = [f"--state-dir={small_state}", "--check", "--image=small", argument]
    done = subprocess.run(gateway_command(build, *arguments), capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
