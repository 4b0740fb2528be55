"""Tests the workspace as a whole: its ports, authentication, the users it acts as, and shutdown."""

import base64
import contextlib
import hashlib
import os
import pwd
import re
import signal
import site
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from e2b import (
    AuthenticationException,
    FileNotFoundException,
    NotEnoughSpaceException,
    SandboxException,
)

from harness.client import Client
from harness.prerequisites import require, require_root
from harness.server import RECENT_NODE, run_failing_serve
from harness.unprivileged import copy_build_for_other_user
from harness.waiting import wait_until
from harness.workspace import RpcStream, Workspace, checked_workspace

HERE = Path(__file__).parent
NOBODY = pwd.getpwnam("nobody")


def workspace_port_client(server):
    """Returns a client for the workspace's separate port, which the server's banner names."""
    return Client(server.host, int(re.search(r"workspace port (\d+)", server.banner)[1]))


def test_the_port_header_selects_the_interpreter_or_the_workspace(workspace):
    envd = {"E2b-Sandbox-Port": "49983"}
    assert workspace.call("GET", "/health", headers={"E2b-Sandbox-Port": "49999"}).status == 200
    assert workspace.call("GET", "/health", headers=envd).status == 204
    assert workspace_port_client(workspace).call("GET", "/health").status == 204
    assert workspace_port_client(workspace).call("GET", "/contexts").status == 404
    assert "cellrun_" in workspace.call("GET", "/metrics").text
    metrics = workspace.call("GET", "/metrics", headers=envd).json
    assert 0 < metrics["mem_used"] < metrics["mem_total"]
    assert 0 <= metrics["cpu_used_pct"] <= 100
    assert workspace.sdk.is_running()


def test_workspace_routes_are_absent_without_the_option(shared_server):
    assert shared_server.call("GET", "/files?path=/etc/passwd").status == 404
    assert shared_server.call("POST", "/process.Process/List", {}).status == 404


def test_a_port_in_use_names_its_option(build):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, text = run_failing_serve(
            build, "--workspace", f"--workspace-port={taken.getsockname()[1]}"
        )
    assert (status, "with --workspace-port" in text) == (1, True)


def test_the_sandboxs_variables_reach_commands_and_new_contexts(workspace):
    assert workspace.call("POST", "/envs", {"SHADE": "teal"}).json == {"SHADE": "teal"}
    assert workspace.sdk.commands.run("echo $SHADE").stdout == "teal\n"
    assert workspace.new_context().run("import os; print(os.environ['SHADE'])").stdout == "teal\n"


def test_javascript_sdk(workspace):
    env = workspace.environment.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": workspace.url}
    command = [RECENT_NODE, "--test", "--test-reporter=tap", HERE.parent / "js/workspace.test.js"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^# pass [1-9]", done.stdout, re.MULTILINE), done.stdout


def test_the_token_or_a_signature_is_needed_on_both_ports(build):
    def signed(text, extra=""):
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
        return f"/files?path=a.txt&signature=v1_{digest}{extra}"

    with checked_workspace(build, "--token=tok", token="tok") as server:
        server.sdk.files.write("a.txt", "secret")
        for client in (Client(server.host, server.port), workspace_port_client(server)):
            for path, headers, expected in [
                (
                    "/files?path=a.txt&signature=v1_gDv73H8R9a10OdCSX0/JNMqMYLPpmCQAYJY%2BU68oQjM",
                    {},
                    "secret",
                ),
                (
                    signed("a.txt:read::tok:9999999999", "&signature_expiration=9999999999"),
                    {},
                    "secret",
                ),
                (signed("a.txt:read::tok:9", "&signature_expiration=9"), {}, "already expired"),
                (signed("a.txt:read::tok:9"), {}, "invalid signature"),
                (signed("a.txt:write::tok"), {}, "invalid signature"),
                (signed("a.txt:read::tok", "&username=root"), {}, "invalid signature"),
                (signed("a.txt:read::tok"), {"X-Access-Token": "wrong"}, "missing or wrong"),
                ("/files?path=a.txt", {}, "missing signature query parameter"),
                ("/envs", {}, "missing or wrong"),
            ]:
                reply = client.call("GET", path, headers=headers)
                assert (reply.status, expected in reply.text) == (
                    200 if expected == "secret" else 401,
                    True,
                ), path
            assert client.call("POST", "/process.Process/Start", b"").status == 401
            assert client.call("POST", signed("a.txt:read::tok"), b"x").status == 401
            page = {"X-Access-Token": "tok", "Origin": "https://page.example"}
            assert client.call("POST", "/process.Process/List", {}, page).status == 403


def test_a_root_server_acts_as_the_requested_user(workspace, files, commands, directory):
    require_root()
    files.write(f"{directory}/new/f", "x", user="nobody")
    assert [(directory / name).owner() for name in ("new", "new/f")] == ["nobody", "nobody"]
    stdout = commands.run("id -un; echo $USER $HOME", user="nobody", cwd="/").stdout
    assert stdout.split() == ["nobody", "nobody", NOBODY.pw_dir]
    with pytest.raises(AuthenticationException, match="no user ghost"):
        files.list(".", user="ghost")
    with pytest.raises(AuthenticationException, match="no user ghost"):
        commands.run("true", user="ghost")
    if "user" not in {entry.pw_name for entry in pwd.getpwall()}:
        assert commands.run("id -un; pwd", user="user").stdout.split() == [
            "root",
            str(workspace.cwd),
        ]


def test_a_requested_user_has_its_own_cache_and_can_open_its_stdin(commands):
    require_root()
    handle = commands.run(
        "echo $IPYTHONDIR; cat /dev/stdin", user="nobody", cwd="/", stdin=True, background=True
    )
    handle.send_stdin("given")
    commands.close_stdin(handle.pid)
    cache, given = handle.wait().stdout.split("\n")
    assert (cache.endswith("/.ipython"), given) == (False, "given")


@pytest.mark.release_only
def test_with_the_user_option_nothing_has_roots_rights(build):
    copy, options = copy_build_for_other_user(build)
    with checked_workspace(copy, "--user=nobody", **options) as server:
        files, commands = server.sdk.files, server.sdk.commands
        private = server.environment.root / "private"
        private.mkdir(0o750)
        (private / "f").write_text("secret")
        (server.cwd / "link").symlink_to(private / "f")

        files.write("mine/f", "x")
        assert commands.run("id -un; echo y >>mine/f; cat mine/f").stdout == "nobody\nxy\n"
        for attempt in (
            lambda: files.read("link"),
            lambda: files.write("link", "x"),
            lambda: files.list(str(private)),
            lambda: files.remove(str(private)),
            lambda: files.rename(str(private), "stolen"),
            lambda: files.watch_dir(str(private)),
            lambda: files.read("/proc/self/environ"),
        ):
            with pytest.raises(SandboxException, match="Permission denied"):
                attempt()
        assert files.get_info("/proc/self/cwd").symlink_target == "/"
        with pytest.raises(AuthenticationException, match="nobody alone"):
            commands.run("id", user="root")
        with pytest.raises(AuthenticationException, match="nobody alone"):
            files.read("link", user="root")


@pytest.mark.release_only
def test_an_unprivileged_server_maps_user_and_root_to_its_own_user(build):
    copy, options = copy_build_for_other_user(build)
    with checked_workspace(copy, user="nobody", **options) as server:
        for name in ("user", "root", "nobody"):
            stdout = server.sdk.commands.run("id -un; pwd", user=name).stdout
            assert stdout.split() == ["nobody", str(server.cwd)]
        with pytest.raises(AuthenticationException, match="only root"):
            server.sdk.files.list(".", user="daemon")

        advice = f"sudo install -d -o {NOBODY.pw_uid} /home/user"
        assert advice in server.log
        with pytest.raises(SandboxException, match=advice):
            server.sdk.files.write("/home/user/f", "x")
        with pytest.raises(SandboxException, match=advice):
            server.sdk.commands.run("true", cwd="/home/user/missing")
        with pytest.raises(FileNotFoundException) as raised:
            server.sdk.files.read("/home/username")
        assert advice not in str(raised.value)


def test_root_without_cap_sys_resource_still_kills_another_users_daemon(build):
    require_root()
    with checked_workspace(build, prefix=["setpriv", "--bounding-set=-sys_resource"]) as server:
        command = "setsid sh -c 'echo $$; exec sleep 600' & wait"
        handle = server.sdk.commands.run(command, user="nobody", cwd="/", background=True)
        daemon = int(next(iter(handle))[0])
        assert (handle.kill(), Path(f"/proc/{daemon}").exists()) == (True, False)


def test_a_full_disk_leaves_the_old_file(files, directory):
    require_root()
    require(
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", directory]).returncode
        == 0,
        "mount",
    )
    try:
        files.write(f"{directory}/f", "kept")
        with pytest.raises(NotEnoughSpaceException):
            files.write(f"{directory}/f", bytes(2 << 20))
        assert (files.read(f"{directory}/f"), os.listdir(directory)) == ("kept", ["f"])
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


@pytest.mark.release_only
def test_cells_run_while_a_large_tree_is_removed(workspace, files, directory):
    for number in range(30_000):
        os.mknod(f"{directory}/{number}")
    assert (
        len(workspace.rpc("/filesystem.Filesystem/ListDir", path=str(directory))[1]["entries"])
        == 30_000
    )
    watch = RpcStream(workspace, "/filesystem.Filesystem/WatchDir", {"path": str(directory)})
    next(watch)
    remover = threading.Thread(target=files.remove, args=[str(directory)])
    remover.start()
    next(watch)
    watch.close()
    assert workspace.run(f"import os; os.path.exists({str(directory)!r})").text == "True"
    remover.join()
    assert not directory.exists()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_everything_ends_with_the_server(build, signal_number):
    with contextlib.closing(Workspace(build)) as server:
        server.sdk.commands.run("setsid sleep 600 >/dev/null 2>&1 &")
        streams = [
            server.start_command("sleep 600 & wait"),
            RpcStream(server, "/filesystem.Filesystem/WatchDir", {}),
        ]
        assert all("start" in next(stream) for stream in streams)
        if signal_number == signal.SIGTERM:
            server.stop()
            for stream in streams:
                assert (list(stream), stream.end_message["error"]["code"]) == ([], "unavailable")
        else:
            server.process.kill()
            wait_until(lambda: not server.environment.processes(), "nothing is left")
            for stream in streams:
                stream.close()


@pytest.mark.release_only
def test_the_full_task_example(build, tmp_path):
    """The example installs a package, so it gets a new venv that also sees the test's packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    next(tmp_path.glob("lib/*/site-packages")).joinpath("more.pth").write_text(
        site.getsitepackages()[0]
    )
    pip = tmp_path / "bin/pip"
    pip.write_text('#!/bin/sh\nexec python -m pip "$@"\n')
    pip.chmod(0o755)
    with checked_workspace(build, "--python", tmp_path / "bin/python") as server:
        env = server.environment.env | {"E2B_DEBUG": "true", "E2B_SANDBOX_URL": server.url}
        example = [sys.executable, HERE.parents[1] / "examples/full_task.py", tmp_path / "out.png"]
        done = subprocess.run(example, env=env, capture_output=True, text=True)
        assert done.stdout == "north leads with 45%\n", done.stderr
        assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
        assert not (server.cwd / "job").exists()
