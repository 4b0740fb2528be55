"""Tests the isolation of sandboxes: files, processes, users, limits, the network and templates.

A cell tries each forbidden action, on files and servers that the test itself has created.
"""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import psutil
import pytest

from harness import server
from harness.gateway import Gateway, cell_stdout, checked_gateway, gateway_command
from harness.prerequisites import require, require_root
from harness.unprivileged import copy_build_for_other_user
from harness.waiting import wait_until

HERE = Path(__file__).parent
# Functions for the cells. `fails` calls a Python function and `call` a libc function. Both return
# the name of the errno if the call fails.
PROBE_HELPERS = """
import ctypes, errno, os, socket, sys
def fails(attempt, *arguments):
    try:
        attempt(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    return getattr(libc, name)(*arguments) < 0 and errno.errorcode[ctypes.get_errno()]
"""


def evaluate(sandbox, expression):
    """Returns the value of a Python expression in the sandbox. It may use PROBE_HELPERS."""
    return json.loads(
        cell_stdout(sandbox, f"{PROBE_HELPERS}\nimport json; print(json.dumps({expression}))")
    )


def assert_is_confined(gateway, sandbox):
    """Checks that the sandbox has no privileges and cannot reach the host's files or sockets."""
    secret = gateway.environment.home / "secret"
    secret.write_text("x")
    with (
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.create_server(("127.0.0.1", 0)) as loopback,
    ):
        for listener, address in [
            (named, str(secret.with_name("socket"))),
            (abstract, f"\0{secret}"),
        ]:
            listener.bind(address)
            listener.listen()
        attempts = {
            f"fails(open, {str(secret)!r})": "ENOENT",
            f"fails(os.listdir, {str(gateway.directory)!r})": "ENOENT",
            f"fails(socket.socket(socket.AF_UNIX).connect, {named.getsockname()!r})": "ENOENT",
            f"fails(socket.socket(socket.AF_UNIX).connect, {abstract.getsockname()!r})": "ECONNREFUSED",
            f"fails(socket.create_connection, {loopback.getsockname()})": "ECONNREFUSED",
            f"fails(os.kill, {gateway.process.pid}, 0)": "ESRCH",
            "[name for name in os.environ if 'WIRE' in name or 'API' in name]": [],
            "[fails(os.mkdir, f'{path}/new') for path in ('/usr', '/etc', '/opt/sandbox/cellrun')]": [
                "EROFS"
            ]
            * 3,
            "fails(os.mkdir, __import__('IPython').__path__[0] + '/new')": "EROFS",
            "[fails(os.mkdir, path) for path in ('/app', '/root/a', '/tmp/a', '/dev/shm/a')]": [
                None
            ]
            * 4,
            "fails(open, '/etc/shadow')": "EACCES",
            "fails(open, '/proc/1/mem')": "EACCES",
            "[os.getsid(1), os.getuid(), __import__('getpass').getuser()]": [1, 1000, "user"],
            "[line.split()[1] for line in open('/proc/self/status') if line.startswith(('CapEff', 'CapBnd', 'NoNew', 'Seccomp:'))]": [
                "0" * 16,
                "0" * 16,
                "1",
                "2",
            ],
            "call('unshare', 0x10000000)": "EPERM",
            "call('klogctl', 10, None, 0)": "EPERM",
            "fails(socket.socket, socket.AF_VSOCK)": "EPERM",
        }
        assert (
            dict(zip(attempts, evaluate(sandbox, f"[{', '.join(attempts)}]"), strict=True))
            == attempts
        )


def test_a_sandbox_cannot_access_the_host(gateway, sandbox):
    assert evaluate(sandbox, "[os.listdir(path) for path in ('/root', '/home', '/home/user')]") == [
        [],
        ["user"],
        [],
    ]
    assert_is_confined(gateway, sandbox)
    users = set()
    for process in gateway.descendants():
        with contextlib.suppress(psutil.Error):  # The pool's processes come and go.
            if process.environ().get("E2B_SANDBOX_ID") == sandbox.sandbox_id:
                users |= set(process.uids())
    assert (len(users), 0 in users) == (1, False)


@pytest.mark.release_only
def test_an_unprivileged_gateway_confines_sandboxes_and_logs_what_it_cannot_enforce(build):
    copy, options = copy_build_for_other_user(build)
    with checked_gateway(copy, "--pool=0", user="nobody", **options) as gateway:
        assert_is_confined(gateway, gateway.create())
        assert "the number of processes is not limited" in gateway.log
        has_tunnel = os.stat("/dev/net/tun").st_mode & 0o006 == 0o006
        assert ("no network, since /dev/net/tun" in gateway.log) != has_tunnel


def test_packages_files_and_ports_are_private_to_each_sandbox(gateway, sandbox, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "w", "w") as archive:
        archive.writestr("pexpect/__init__.py", "mine = True")
        archive.writestr(
            "pexpect-99.dist-info/METADATA", "Metadata-Version: 2.1\nName: pexpect\nVersion: 99"
        )
        archive.writestr("pexpect-99.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("pexpect-99.dist-info/RECORD", "")
    sandbox.files.write("/tmp/pexpect-99-py3-none-any.whl", wheel.read_bytes())
    sandbox.commands.run("pip install --no-index /tmp/*.whl")
    cell_stdout(sandbox, "import socket; server = socket.create_server(('', 8000))")

    probe = "[open(__import__('importlib.util').util.find_spec('pexpect').origin).read(4), fails(open, '/tmp/pexpect-99-py3-none-any.whl'), fails(socket.create_connection, ('127.0.0.1', 8000))]"
    assert evaluate(sandbox, probe) == ["mine", None, None]
    with gateway.create() as other:
        assert evaluate(other, probe) == ["'''P", "ENOENT", "ECONNREFUSED"]


def test_limits_apply_to_the_sandbox_as_a_whole(build):
    require_root()
    with checked_gateway(
        build, "--pool=0", "--memory-mb=600", "--processes=60", "--disk-mb=20"
    ) as gateway:
        require("is not limited" not in gateway.log, "a writable cgroup")
        sandbox = gateway.create()
        assert evaluate(sandbox, "fails(open('/big', 'wb').write, bytes(30 << 20))") == "ENOSPC"
        sandbox.run_code("os.remove('/big')")
        exhaust_memory = "for _ in 1 2 3; do python -c 'import time; x = b\"x\" * (250 << 20); time.sleep(600)' & done; wait -n; echo $?; kill $(jobs -p)"
        assert sandbox.commands.run(exhaust_memory).stdout == "137\n"
        assert (
            evaluate(
                sandbox,
                "fails(lambda: [os.posix_spawn('/bin/sleep', ['sleep', '600'], {}) for _ in range(60)])",
            )
            == "EAGAIN"
        )
        assert sandbox.kill()
        wait_until(lambda: not server.cgroups_of(gateway.process.pid), "the cgroups are gone")


def run_in_new_namespaces(script, build, prefix):
    """Runs a script that must succeed in new network and mount namespaces, and returns its stdout."""
    require_root()
    command = ["unshare", "--net", "--mount", sys.executable, HERE / script, build, *prefix.split()]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(HERE.parent)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


with_and_without_root = pytest.mark.parametrize(
    "prefix", ["", "unshare --map-user=1000 --map-group=1000"], ids=["root", "not-root"]
)


@pytest.mark.release_only
@with_and_without_root
def test_sandboxes_keep_working_when_the_host_replaces_its_files(build, prefix):
    run_in_new_namespaces("changing_host.py", build, prefix)


@pytest.mark.release_only
@with_and_without_root
def test_a_sandbox_reaches_public_addresses_but_not_private_ones(build, prefix):
    assert json.loads(run_in_new_namespaces("fake_network.py", build, prefix)) == {
        "usual": ["by name", "public", "tap0"],
        "allowed": ["by name", "private", "public", "tap0"],
        "offline": [],
    }


def test_a_misspelt_preload_is_logged_at_startup(build):
    found = ["decimal", "os.path", "xml.dom.minidom", "IPython.core"]
    missing = ["pands", "xml.dom.minidm", "nowhere.core", ".json"]
    templates = {"mine": {"preload": [", ".join(found), *missing]}}
    with checked_gateway(build, "--pool=0", templates=templates) as gateway:
        assert re.findall('preloads "(.*)", which is not installed', gateway.log) == missing
        assert cell_stdout(gateway.create("mine"), "print(1 + 1)") == "2"
        wait_until(lambda: len(os.listdir(gateway.directory / "sockets")) == 1, "no spare is left")
        assert gateway.log.count("preload") == len(missing)


def test_a_templates_settings_apply_only_to_its_sandboxes(build):
    environment = server.TempEnvironment()
    for name in ("shared", "start/deep"):
        (environment.root / name).mkdir(parents=True)
        (environment.root / name / "f").write_text(name)
    settings = {
        "preload": ["decimal"],
        "envs": {"A": "b", "B": "c"},
        "folders": ["shared"],
        "files": "start",
        "memory_mb": 700,
        "pool": 0,
    }
    with checked_gateway(
        build, "--pool=0", "--node=/bin/echo", templates={"Mine": settings}, environment=environment
    ) as gateway:
        sandbox = gateway.create("mine", envs={"B": "d"})
        shared = str(environment.root / "shared/f")
        seen = f"[os.environ['A'], os.environ['B'], open({shared!r}).read(), fails(open, {shared!r}, 'w') in ('EROFS', 'EACCES'), open('deep/f').read(), fails(open, 'deep/f', 'w'), '--preload=decimal' in open('/proc/1/cmdline').read()]"
        assert evaluate(sandbox, seen) == ["b", "d", "shared", True, "start/deep", None, True]
        assert sandbox.commands.run("node by another name").stdout == "by another name\n"
        assert (sandbox.get_info().memory_mb, (environment.root / "start/deep/f").read_text()) == (
            700,
            "start/deep",
        )
        assert evaluate(gateway.create(), f"fails(open, {shared!r})") == "ENOENT"


def run_failing_gateway(build, *arguments, prefix=()):
    """Runs a gateway that must refuse to start, and returns its status and its stderr."""
    command = [*prefix, *gateway_command(build, "--python", sys.executable, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.stdout == ""
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("settings", "status", "message"),
    [
        ({"memory": 1}, 2, "memory is not a setting"),
        ({"folders": ["/tmp"]}, 1, "the gateway's own directory"),
        ({"python": "/bin/false"}, 1, "must be Python"),
        ({"python": "bare/bin/python"}, 1, "bare/bin/python -m pip install ipython"),
        ({"files": "large", "disk_mb": 1}, 1, "No space left"),
    ],
    ids=str,
)
def test_an_invalid_template_prevents_startup(
    build, tmp_path, monkeypatch, settings, status, message
):
    monkeypatch.delenv("TMPDIR", raising=False)
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "large").mkdir()
    (tmp_path / "large/f").write_bytes(bytes(1 << 20))
    (tmp_path / "t.json").write_text(json.dumps({"mine": settings}))
    found, text = run_failing_gateway(build, "--templates", tmp_path / "t.json")
    assert (found, '"mine"' in text, message in text) == (status, True, True), text


@pytest.mark.release_only
def test_the_gateway_refuses_to_start_without_user_namespaces(build):
    without_user_namespaces = [
        "bwrap",
        "--unshare-user",
        "--disable-userns",
        "--uid",
        "1000",
        "--dev-bind",
        "/",
        "/",
    ]
    status, text = run_failing_gateway(build, prefix=without_user_namespaces)
    assert (status, "namespace" in text, "never runs without isolation" in text) == (
        1,
        True,
        True,
    ), text


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_nothing_outlives_the_gateway(build, signal_number):
    with contextlib.closing(Gateway(build, "--pool=1")) as gateway:
        gateway.create().commands.run("ulimit -x 5; setsid sleep 600 >/dev/null 2>&1 &")
        gateway.create()  # Makes the pool start another sandbox during the stop.
        gateway.stop(signal_number)
