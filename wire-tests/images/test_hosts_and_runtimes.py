"""Files on disk for host templates, gateways that are not root, and gVisor."""

import shutil
import signal
import subprocess

import pytest
from e2b import Template

from harness.gateway import (
    cell_stdout,
    checked_gateway,
    command_failure,
    command_stdout,
    gateway_command,
)
from harness.images import import_debian, import_tar, small_root, stored_names
from harness.nobody import gateway_of_nobody
from harness.prerequisites import require
from harness.waiting import wait_until

FILL_DISK = "for i in 1 2 3 4 5 6; do dd if=/dev/zero of=big$i bs=1M count=10; done; sleep 600"


def test_a_host_template_can_keep_its_files_on_disk(build, state_dir):
    templates = {"disk": {"files_on_disk": True, "memory_mb": 512, "disk_mb": 700}}
    with checked_gateway(
        build, f"--state-dir={state_dir}", "--pool=0", templates=templates
    ) as gateway:
        with gateway.create("disk") as sandbox:
            assert "No space left" in command_failure(sandbox, "dd if=/dev/zero of=/big bs=1M")
            assert 600 << 20 < sandbox.get_metrics()[-1].disk_used <= 700 << 20
            assert (
                cell_stdout(sandbox, "import os; os.remove('/big'); print(os.getuid())") == "1000"
            )
            assert "--image" in command_failure(sandbox, "sudo id")
        gateway.create("disk")
        gateway.stop(signal.SIGKILL)
    assert stored_names(state_dir, "tmp") == []


def test_a_step_runs_again_when_the_gateways_variables_have_changed(build, small_state):
    for value in ("one", "two"):
        templates = {"base": {"envs": {"MIRROR": value}, "shared_fork_server": False}}
        arguments = [f"--state-dir={small_state}", "--pool=0"]
        with checked_gateway(build, *arguments, templates=templates) as gateway:
            gateway.build(Template().from_image("small").run_cmd("echo $MIRROR >/tmp/m"), "app")
            assert command_stdout(gateway.create("app"), "cat /tmp/m") == value


def test_a_gateway_without_images_makes_no_store(build, state_dir):
    with checked_gateway(build, f"--state-dir={state_dir}", "--pool=0") as gateway:
        assert Template.list(**gateway.options).next_items() == []
        assert not Template.exists("app", **gateway.options)
        assert gateway.call("POST", "/sandboxes", {"templateID": "app"}).status == 404
    assert not (state_dir / "images").exists()


def assert_is_killed_for_its_disk(gateway, template_name):
    sandbox = gateway.create(template_name)
    assert "ile size limit" in command_failure(
        sandbox, "dd if=/dev/zero of=one bs=1M seek=50; false"
    )
    sandbox.commands.run(FILL_DISK, background=True)
    wait_until(lambda: f"{sandbox.sandbox_id} cause=" in gateway.log, "the sandbox has ended")
    assert f'{sandbox.sandbox_id} cause="disk full"' in gateway.log


@pytest.mark.release_only
def test_a_user_with_subordinate_ids_gets_sudo_and_builds(build):
    templates = {
        "base": {"image": "debian", "disk_mb": 40},
        "host": {"files_on_disk": True, "disk_mb": 40},
    }
    with gateway_of_nobody(build, "nobody:300000:65536\n", import_debian, templates) as gateway:
        assert "disk limits are polled" in gateway.log
        assert "`git mv` fails" in gateway.log
        assert "only one user id" not in gateway.log
        steps = Template().from_template("base").set_user("bob").run_cmd("mkdir -m 700 ~/private")
        gateway.build(
            steps.run_cmd("rm -r /etc/apt; mkdir /etc/apt", user="root").set_user("user"), "app"
        )
        with gateway.create("app") as sandbox:
            script = (
                "sudo useradd eve && sudo stat -c %U /home/bob/private && ls /etc/apt && id -un"
            )
            assert command_stdout(sandbox, script).split() == ["bob", "user"]
            assert cell_stdout(sandbox, "import os; print(os.getuid())") == "1000"
        for name in templates:
            assert_is_killed_for_its_disk(gateway, name)


@pytest.mark.release_only
def test_a_user_with_one_id_is_root_in_the_sandbox(build):
    def import_small(copy, state_dir, **options):
        import_tar(copy, state_dir, "small", small_root(), **options)

    with gateway_of_nobody(build, "", import_small, {"base": {"image": "small"}}) as gateway:
        assert "only one user id" in gateway.log
        steps = Template().from_base_image().set_user("bob").set_user("user").set_workdir("/app")
        gateway.build(steps.run_cmd("touch made"), "app")
        with gateway.create("app") as sandbox:
            assert command_stdout(sandbox, "ls; sudo id -u; echo $HOME").split() == [
                "made",
                "0",
                "/home/user",
            ]
            assert command_stdout(sandbox, "id -u", user="root") == "0"
            assert (
                command_stdout(sandbox, "echo ~ $(sudo -u bob id -u)", user="bob") == "/home/bob 0"
            )
            assert sandbox.run_code("6 * 7").text == "42"


@pytest.mark.release_only
def test_sandboxes_and_builds_run_under_gvisor(build, small_state):
    require(shutil.which("runsc"), "runsc")
    arguments = [f"--state-dir={small_state}", "--runtime=runsc", "--image=small", "--pool=0"]
    with checked_gateway(build, *arguments) as gateway:
        gateway.build(Template().from_image("small").run_cmd("busybox dmesg >/tmp/boot"), "app")
        with gateway.create("app") as sandbox:
            assert (
                command_stdout(sandbox, "cat /tmp/boot; busybox dmesg").count("Starting gVisor")
                == 2
            )
            assert 'pass user="root"' in command_failure(sandbox, "sudo id")
            assert sandbox.run_code("6 * 7").text == "42"


def test_gvisor_is_refused_where_a_limit_would_not_hold(build, small_state, tmp_path):
    arguments = [f"--state-dir={small_state}", "--runtime=runsc", "--image=small", "--check"]
    command = gateway_command(build, *arguments, f"--cgroup-root={tmp_path}")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "its limits need a writable cgroup" in done.stderr) == (1, True)
