"""What a sandbox that starts from an image can do. The stage `gvisor` runs these under runsc too."""

import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from e2b import NotEnoughSpaceException, PtySize

from harness.gateway import cell_stdout, checked_gateway, command_failure, command_stdout
from harness.images import import_image, small_root, write_oci_layout
from harness.processes import matching, named
from harness.waiting import wait_until

# The image's Python cannot load a module that was built with the sanitizers.
runs_python_cells = pytest.mark.release_only


@pytest.fixture(scope="module")
def gateway(build, state_with_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    variables = ["PATH=/opt/bin:/usr/local/bin:/usr/bin:/bin", "GREETING=a b=ü", "CELLRUN_TOKEN=x"]
    layout = write_oci_layout(folder / "layout", [small_root()], variables)
    import_image(build, state_with_images, "with-variables", layout)
    for name in ("shared", "starter"):
        (folder / name).mkdir()
        (folder / name / "note.txt").write_text(name)
    (folder / "shared/note.txt").chmod(0o666)
    templates = {
        "small": {"image": "small", "disk_mb": 40, "memory_mb": 256},
        "roomy": {"image": "small", "memory_mb": 256},
        "variables": {
            "image": " With-Variables:latest ",
            "envs": {"PATH": "/first:$PATH"},
            "folders": str(folder / "shared"),
            "files": str(folder / "starter"),
        },
    }
    arguments = [f"--state-dir={state_with_images}", "--image=debian", "--pool=0"]
    with checked_gateway(build, *arguments, templates=templates) as running:
        running.shared_folder = folder / "shared"
        yield running


@pytest.fixture
def sandbox(gateway):
    with gateway.create(allow_internet_access=False) as created:
        yield created


@pytest.fixture
def needs_sudo(runtime):
    if runtime is not None and "runsc" in runtime:
        pytest.skip("gVisor ignores set-user-id")


def test_calls_act_as_user_or_as_any_user_that_they_name(sandbox):
    assert command_stdout(sandbox, "echo $(id -un) $HOME $PWD") == "user /home/user /home/user"
    assert command_stdout(sandbox, "echo $(id -u) $HOME $PWD", user="root") == "0 /root /root"
    sandbox.commands.run("useradd -m bob", user="root")
    assert command_stdout(sandbox, "echo $(id -un) $HOME", user="bob") == "bob /home/bob"

    sandbox.files.write("mine", "1")
    sandbox.files.write("/etc/new/roots", "2", user="root")
    sandbox.files.write("bobs", "3", user="bob")
    paths = ["/home/user/mine", "/etc/new/roots", "/home/bob/bobs"]
    owners = [sandbox.files.get_info(path, user="root").owner for path in paths]
    assert owners == ["user", "root", "bob"]
    assert "Permission denied" in command_failure(sandbox, "touch /etc/other")


def test_sudo_serves_only_user(sandbox, needs_sudo):
    sandbox.commands.run("sudo useradd -m bob")
    script = "sudo id -u; sudo -u bob id -un; sudo -E A=b sh -c 'echo $A $HOME'; sudo -i pwd"
    assert command_stdout(sandbox, script).split() == ["0", "bob", "b", "/root", "/root"]
    assert "only `user` may" in command_failure(sandbox, "sudo id", user="bob")


def make_repository(folder):
    """Writes an apt repository whose package, as many real ones do, adds a user and chowns a file."""
    package = folder / "package"
    for name in ("DEBIAN", "usr/bin"):
        (package / name).mkdir(parents=True)
    (package / "DEBIAN/control").write_text(
        "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: greets\n"
    )
    scripts = {
        "usr/bin/greet": "echo hello",
        "DEBIAN/postinst": "useradd --system greeter && chown greeter /usr/bin/greet",
    }
    for name, script in scripts.items():
        (package / name).write_text(f"#!/bin/sh\n{script}\n")
        (package / name).chmod(0o755)
    index = "{ cat package/DEBIAN/control; echo Filename: ./greeter.deb; echo Size: $(stat -c %s greeter.deb);"
    index += " echo SHA256: $(sha256sum <greeter.deb | cut -d' ' -f1); } >Packages"
    subprocess.run(
        f"dpkg-deb -b package greeter.deb && {index}", shell=True, cwd=folder, check=True
    )
    return [folder / "greeter.deb", folder / "Packages"]


def test_apt_installs_a_package_for_one_sandbox_alone(gateway, sandbox, runtime, tmp_path):
    for path in make_repository(tmp_path):
        sandbox.files.write(f"repository/{path.name}", path.read_bytes())
    sandbox.commands.run("python3 -m http.server -d repository 8000", background=True)
    source = "deb [trusted=yes] http://127.0.0.1:8000 ./"
    sandbox.files.write("/etc/apt/sources.list", source, user="root")
    sandbox.commands.run("until curl -s localhost:8000; do sleep 0.05; done")

    install = "apt-get update && sudo apt-get install -y greeter"
    sandbox.commands.run(f"sudo {install}", user="user" if runtime is None else "root")
    assert command_stdout(sandbox, "greet") == "hello"
    assert sandbox.files.get_info("/usr/bin/greet").owner == "greeter"
    with gateway.create() as other:
        assert not other.files.exists("/usr/bin/greet")


def test_git_moves_a_directory_of_the_image(sandbox):
    script = "cd /etc && git init -q && git add apt && git mv apt moved && test -d moved/apt.conf.d"
    assert command_stdout(sandbox, f"{script} && echo moved", user="root") == "moved"


def test_root_can_inspect_other_users_processes_and_chroot_as_services_do(sandbox):
    sleeper = sandbox.commands.run("exec sleep 600", background=True)
    script = f"until [[ $(readlink -v /proc/{sleeper.pid}/exe) = */sleep ]]; do sleep 0.05; done"
    script += "; chroot / echo done"
    assert command_stdout(sandbox, script, user="root", timeout=10) == "done"


def test_root_has_no_rights_over_the_host(gateway, sandbox, runtime):
    attempts = {
        "mknod /tmp/disk b 8 0": "not permitted",
        "echo x >/proc/sys/kernel/core_pattern": "Read-only|denied|No such file|not permitted",
        "touch /.cellrun/etc/x": "Read-only|denied",
    }
    for command, expected in attempts.items():
        stderr = command_failure(sandbox, command, user="root")
        assert any(part in stderr for part in expected.split("|")), stderr

    sandbox.commands.run("exec sleep 4321", user="root", background=True)
    if runtime is None:  # gVisor's processes are not the host's
        wait_until(lambda: named(gateway.descendants(), "sleep"), "the command runs")
    helpers = {"cellrun-container", "subreaper", "janitor", "slirp4netns"}

    def is_unexpected_root(process):
        return process.uids().effective == 0 and process.name() not in helpers

    assert matching(gateway.descendants(), is_unexpected_root) == []


def test_root_cannot_mount_make_namespaces_or_change_the_network(gateway, runtime):
    if runtime is not None:
        pytest.skip("gVisor's own namespaces give no rights on the host")
    with gateway.create() as sandbox:
        assert "denied" in command_failure(sandbox, "mount -t tmpfs x /srv", user="root")
        assert "not permitted" in command_failure(sandbox, "unshare -Ur true", user="root")
        set_flags = (
            "import fcntl, socket; fcntl.ioctl(socket.socket(), 0x8914, b'lo'.ljust(40, bytes(1)))"
        )
        assert "not permitted" in command_failure(sandbox, f'python3 -c "{set_flags}"', user="root")


@runs_python_cells
def test_cells_use_the_images_python_and_see_what_its_pip_installs(sandbox):
    assert cell_stdout(sandbox, "import sys; print(sys.executable)") == "/usr/bin/python3"
    assert cell_stdout(sandbox, "import os; print(os.environ['PATH'])").startswith(
        "/usr/local/sbin:"
    )
    assert sandbox.run_code("import pandas").error.name == "ModuleNotFoundError"
    for name, user in (("as_user", "user"), ("as_root", "root")):
        sandbox.files.write(
            f"/tmp/{name}/setup.py", f"import setuptools; setuptools.setup(name='{name}')"
        )
        sandbox.files.write(f"/tmp/{name}/{name}.py", "answer = 42")
        sandbox.commands.run(f"pip install --no-index --no-build-isolation /tmp/{name}", user=user)
        assert cell_stdout(sandbox, f"import {name}; print({name}.answer)") == "42"


# Stands in for `pip install matplotlib`, which brings no part of IPython.
ADD_MATPLOTLIB = f"""
import glob, os, sys
os.mkdir('/tmp/site')
for path in glob.glob('/.cellrun/host{Path(matplotlib.__file__).resolve().parents[1]}/*'):
    if not os.path.basename(path).lower().startswith(('ipy', 'matplotlib_inline')):
        os.symlink(path, '/tmp/site/' + os.path.basename(path))
sys.path.append('/tmp/site')
"""


@runs_python_cells
def test_the_images_python_shows_figures_with_the_hosts_ipython(sandbox):
    assert sandbox.run_code(ADD_MATPLOTLIB).error is None
    outcome = sandbox.run_code("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
    assert outcome.error is None, outcome.error
    assert outcome.results[0].png


@runs_python_cells
def test_an_image_without_python_or_libc_uses_the_hosts_python(gateway):
    with gateway.create("roomy") as sandbox:
        code = "import numpy, sqlite3, ssl, sys; print(sys.version, numpy.arange(4).sum())"
        assert cell_stdout(sandbox, code) == f"{sys.version} 6"
        assert command_stdout(sandbox, "python -c 'import pandas; print(1)'") == "1"


@runs_python_cells
def test_a_python_that_cannot_load_the_kernel_hands_over_to_the_hosts(sandbox):
    sandbox.files.write("/usr/lib/python3/dist-packages/IPython.py", "raise OSError", user="root")
    context = sandbox.create_code_context()
    code = "import sys; print(sys.executable)"
    assert cell_stdout(sandbox, code, context=context) == "/.cellrun/venv/bin/python"


@runs_python_cells
def test_a_cell_streams_is_interrupted_and_keeps_its_state(sandbox):
    sandbox.run_code("x = 6")
    lines = []
    with pytest.raises(Exception, match=r"imeout|timed out"):
        sandbox.run_code(
            "print('started', flush=True)\nwhile True: pass", timeout=2, on_stdout=lines.append
        )
    assert [line.line for line in lines] == ["started\n"]
    assert sandbox.run_code("x * 7").text == "42"


def test_files_commands_terminals_and_bash_cells_need_only_bash(gateway):
    with gateway.create("small") as sandbox:
        sandbox.files.write("a/b.txt", "text")
        sandbox.files.rename("a/b.txt", "a/c.txt")
        assert [found.name for found in sandbox.files.list("a")] == ["c.txt"]
        assert command_stdout(sandbox, "cat a/c.txt >/tmp/copy; cat /tmp/copy") == "text"
        assert cell_stdout(sandbox, "x=6; echo $((x * 7))", language="bash") == "42"
        assert sandbox.run_code("exit 3", language="bash").error is not None

        terminal = sandbox.pty.create(PtySize(24, 80))
        sandbox.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
        chunks = []
        terminal.wait(on_pty=chunks.append)
        assert b"42" in b"".join(chunks)

        with pytest.raises(Exception, match="Install Node"):
            sandbox.run_code("1", language="javascript")


def test_a_watch_reports_a_commands_file(sandbox):
    sandbox.files.make_dir("watched")
    watch = sandbox.files.watch_dir("watched")
    sandbox.commands.run("touch watched/new")
    assert wait_until(watch.get_new_events, "the event arrives")[0].name == "new"


def test_a_port_is_reached_from_outside(gateway, sandbox):
    sandbox.files.write("page.txt", "served")
    sandbox.commands.run("python3 -m http.server -b 127.0.0.1 8000", background=True)
    sandbox.commands.run("until curl -s localhost:8000; do sleep 0.05; done")
    reply = gateway.call("GET", "/page.txt", headers={"Host": sandbox.get_host(8000)})
    assert (reply.status, reply.text) == (200, "served")


def test_the_images_variables_hold_beside_the_templates_settings(gateway):
    with gateway.create("variables", envs={"MINE": "1"}) as sandbox:
        assert command_stdout(sandbox, "echo $GREETING $MINE") == "a b=ü 1"
        assert command_stdout(sandbox, "echo $PATH", user="root").startswith("/first:/opt/bin:")
        assert command_stdout(sandbox, "echo $E2B_SANDBOX_ID") == sandbox.sandbox_id
        assert command_stdout(sandbox, "echo more >>note.txt; cat note.txt") == "startermore"
        shared = gateway.shared_folder / "note.txt"
        assert sandbox.files.read(str(shared)) == "shared"
        command_failure(sandbox, f"echo changed >{shared}", user="root")
        assert shared.read_text() == "shared"


def test_a_full_disk_refuses_more_and_loses_nothing(gateway):
    with gateway.create("small") as sandbox:
        sandbox.files.write("kept", "text")
        assert "No space left" in command_failure(sandbox, "dd if=/dev/zero of=big bs=1M count=50")
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write("more", bytes(5_000_000))
        assert 30 << 20 < sandbox.get_metrics()[-1].disk_used <= 40 << 20
        assert command_stdout(sandbox, "rm big; cat kept") == "text"


@pytest.mark.release_only
def test_files_do_not_count_as_memory(gateway):
    with gateway.create("roomy") as sandbox:
        script = "dd if=/dev/zero of=/tmp/big bs=1M count=400 && stat -c %s /tmp/big"
        assert command_stdout(sandbox, script) == str(400 << 20)


@runs_python_cells
def test_the_memory_limit_ends_a_cell_and_spares_the_sandbox(gateway, runtime):
    if runtime is not None:
        pytest.skip("under gVisor, the limit ends the whole sandbox")
    with gateway.create("roomy") as sandbox:
        assert sandbox.run_code("x = b'x' * (400 << 20)").error.name == "OutOfMemory"
        assert sandbox.run_code("6 * 7").text == "42"


def test_a_sandbox_is_paused_resumed_and_forked(sandbox):
    sandbox.files.write("note", "text")
    sleeper = sandbox.commands.run("exec sleep 600", background=True)
    sandbox.pause()
    assert [process.pid for process in sandbox.connect().commands.list()] == [sleeper.pid]
    with sandbox.fork(timeout=60)[0] as fork:
        assert fork.files.read("note") == "text"
    sandbox.pause(mode="filesystem")
    assert (sandbox.connect().commands.list(), sandbox.files.read("note")) == ([], "text")
