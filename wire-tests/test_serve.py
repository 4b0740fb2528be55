"""Tests `cellrun serve` as a process: its options, its startup, its files and its shutdown."""

import contextlib
import json
import signal
import socket
import stat
import subprocess
import venv
from pathlib import Path

import psutil
import pytest

from harness.client import Client
from harness.server import TempEnvironment, checked_server
from harness.waiting import wait_until


def cellrun(build, *arguments, **options):
    """Runs `cellrun` to its end in a new environment, and checks that TMPDIR is left empty."""
    with contextlib.ExitStack() as stack:
        environment = TempEnvironment()
        stack.callback(environment.remove)
        done = subprocess.run(
            [build / "cellrun", *arguments],
            env=environment.env,
            capture_output=True,
            text=True,
            **options,
        )
        assert list(environment.tmp.iterdir()) == []
        return done


def listening_addresses(server):
    connections = server.psutil_process.net_connections()
    return {tuple(c.laddr) for c in connections if c.status == psutil.CONN_LISTEN}


def test_the_server_listens_only_on_ipv4_and_ipv6_loopback(server):
    assert listening_addresses(server) == {("127.0.0.1", server.port), ("::1", server.port)}
    assert Client("::1", server.port).run("1").text == "1"
    assert server.banner.endswith(
        f"E2B_DEBUG=true E2B_SANDBOX_URL=http://localhost:{server.port}\n"
    )


def test_a_flag_wins_over_its_variable(build):
    env = {"CELLRUN_HOST": "127.0.0.2\r", "CELLRUN_CWD": "/usr"}
    with checked_server(build, "--cwd=home", env=env, host="127.0.0.2") as server:
        assert listening_addresses(server) == {("127.0.0.2", server.port)}
        assert server.contexts()[0]["cwd"] == str(server.environment.home)


def test_help_and_version(build):
    assert cellrun(build, "--version").stdout.startswith("cellrun 0.")
    done = cellrun(build, "serve", "--help")
    assert done.returncode == 0
    for name in ("host", "port", "cwd"):
        assert f"--{name} " in done.stdout
        assert f"CELLRUN_{name.upper()}" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serf"], "unknown command serf"),
        (["serve", "--prot", "1"], "unknown option --prot"),
        (["serve", "--port", "http"], '--port: "http" is not a number'),
        (["serve", "--cwd", "/no/such"], "/no/such: No such file"),
        (["serve", "--python", "/no/such"], "/no/such is not a program"),
    ],
)
def test_a_usage_error_prints_one_line_and_exits_with_status_2(build, arguments, cause):
    done = cellrun(build, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_a_port_in_use_is_named_with_the_fix(build, shared_server):
    done = cellrun(build, "serve", "--port", str(shared_server.port))
    assert (done.returncode, done.stdout) == (1, "")
    assert f"port {shared_server.port} is in use" in done.stderr
    assert "--port" in done.stderr


def test_an_inherited_socket_must_listen_and_needs_a_token_if_it_is_tcp(build):
    with socket.socket() as inherited:
        arguments = "serve", f"--listen-fd={inherited.fileno()}"
        not_listening = cellrun(build, *arguments, pass_fds=[inherited.fileno()])
        inherited.bind(("127.0.0.1", 0))
        inherited.listen()
        without_token = cellrun(build, *arguments, pass_fds=[inherited.fileno()])
    assert (not_listening.returncode, without_token.returncode) == (1, 1)
    assert "is no listening socket" in not_listening.stderr
    assert "give --token" in without_token.stderr


def test_a_python_without_ipython_is_named_with_the_fix(build, tmp_path):
    venv.create(tmp_path, symlinks=True)
    done = cellrun(build, "serve", "--port", "0", "--python", tmp_path / "bin/python")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{tmp_path}/bin/python -m pip install ipython" in done.stderr


def test_kernels_write_nothing_to_the_home_cwd_or_tmpdir(each_venv_server):
    code = "%bookmark root /\n%cd .\n%load_ext autoreload\nx = 1\n%history\n%config"
    assert each_venv_server.run(code).error is None
    environment = each_venv_server.environment
    assert [*environment.home.iterdir(), *environment.cwd.iterdir()] == []
    assert all(path.name.startswith("cellrun-") for path in environment.tmp.iterdir())


def test_connection_files_are_private_and_removed(server):
    context = server.new_context()
    server.wait_for_spares()
    # Once this request is answered, the last connection file has been written.
    assert server.call("GET", "/health").status == 200
    files = list(server.environment.tmp.glob("cellrun-*/connection.json"))
    assert len({json.loads(file.read_text())["key"] for file in files}) == 2 + server.spares
    for file in files:
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)]
        assert modes == [0o600, 0o700]
    context.delete()
    assert len(list(server.environment.tmp.glob("cellrun-*"))) == 1 + server.spares


BUSY_WITH_CHILDREN = """
import subprocess, time
subprocess.Popen(["sleep", "600"])
subprocess.Popen(["sleep", "600"], start_new_session={escape})
print("started", flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_open_streams_and_leaves_nothing(server, signal_number):
    streams = [
        server.start(BUSY_WITH_CHILDREN.format(escape=True), language=language)
        for language in ("python", "python3")
    ]
    for stream in streams:
        stream.read_until("stdout")
    streams.append(server.start("1"))
    server.stop(signal_number)
    assert [stream.finish().error["name"] for stream in streams] == ["ServerStopping"] * 3


def test_no_kernel_outlives_a_killed_server(server):
    server.start(BUSY_WITH_CHILDREN.format(escape=False)).read_until("stdout")
    in_own_group = "__import__('subprocess').Popen(['sleep', '600'], process_group=0).pid"
    assert server.new_context().run(in_own_group).error is None
    server.new_context(language="python3")
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not server.environment.processes(), server.environment.processes)


def test_many_contexts_come_and_go_without_a_leak(server):
    for _ in range(3):
        contexts = [server.new_context() for _ in range(3)]
        assert len({context.pid() for context in contexts}) == 3
        for context in contexts:
            context.delete()
    assert len(server.contexts("python")) == 1


@pytest.mark.release_only
def test_scripts_run_execs_the_server(tmp_path):
    script = Path(__file__).parent.parent / "scripts/run"
    version = subprocess.run([script, "--version"], capture_output=True, text=True, check=True)
    assert version.stdout.startswith("cellrun ")

    command = [script, "--port", "0", "--cwd", "."]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client("localhost", int(process.stdout.readline().rsplit(":", 1)[1]))
            assert client.run("import matplotlib, numpy, pandas, PIL, pip").error is None
            code = "import os, sys; print(os.getcwd(), sys.prefix)"
            assert client.run(code).stdout == f"{tmp_path} {script.parent.parent}/.venv\n"
            assert psutil.Process(process.pid).name() == "cellrun"
        finally:
            process.terminate()
    assert process.returncode == 0
