"""Tests that every cell, command, terminal and shell of a sandbox has the same PATH."""

import re

import pytest
from e2b import PtySize

from harness.gateway import cell_stdout, checked_gateway
from harness.prerequisites import require_root

SHELLS = ("sh -c", "sh -lc", "bash -c", "bash -lc", "bash -ic", "bash -lic")
VENV = "/opt/sandbox/venv/bin"


@pytest.fixture(scope="module")
def gateway(build):
    envs = {"PATH": "/first:$PATH:/last", "COPY": "${PATH}x", "OTHER": "$PATHS $HOME $"}
    with checked_gateway(build, "--pool=0", templates={"mine": {"envs": envs}}) as running:
        yield running


def paths_in_commands(sandbox, **options):
    script = "; ".join(["echo $PATH", *(f"{shell} 'echo $PATH'" for shell in SHELLS)])
    paths = sandbox.commands.run(script, **options).stdout.splitlines()
    assert len(paths) == 1 + len(SHELLS)
    return set(paths)


def path_in_terminal(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.send_stdin(terminal.pid, b'echo "<"$PATH">"; exit\n')
    output = []
    terminal.wait(on_pty=output.append)
    return re.search("<(/.*)>", b"".join(output).decode())[1]


def the_only_path(sandbox):
    """Returns the entries of PATH, which must be the same wherever code runs."""
    (path,) = paths_in_commands(sandbox) | {
        path_in_terminal(sandbox),
        cell_stdout(sandbox, "import os; print(os.environ['PATH'])"),
        cell_stdout(sandbox, "!sh -lc 'printenv PATH'"),
        cell_stdout(sandbox, "echo $PATH", language="bash"),
        cell_stdout(sandbox, "bash -lc 'echo $PATH'", language="bash"),
        cell_stdout(sandbox, "console.log(process.env.PATH)", language="js"),
    }
    return path.split(":")


def test_every_shell_finds_python_and_the_users_programs(sandbox):
    assert the_only_path(sandbox)[:2] == [VENV, "/home/user/.local/bin"]
    sandbox.commands.run("mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/mine")
    assert sandbox.commands.run("sh -lc 'mine && command -v python'").stdout == f"{VENV}/python\n"


def test_a_templates_envs_expand_only_path(gateway):
    with gateway.create("mine") as sandbox:
        venv, first, *usual, last = the_only_path(sandbox)
        assert (venv, first, last, "/usr/bin" in usual) == (VENV, "/first", "/last", True)
        assert sandbox.commands.run("printenv COPY OTHER").stdout.splitlines() == [
            ":".join([venv, *usual]) + "x",
            "$PATHS $HOME $",
        ]


def test_the_path_of_a_create_or_a_command_holds_in_login_shells(gateway):
    with gateway.create(envs={"PATH": "/created:/usr/bin:/bin"}) as sandbox:
        assert the_only_path(sandbox) == ["/created", "/usr/bin", "/bin"]
        assert paths_in_commands(sandbox, envs={"PATH": "/given:/bin"}) == {"/given:/bin"}


def test_a_script_and_the_users_profile_can_extend_the_path(sandbox):
    usual = sandbox.commands.run("echo $PATH").stdout
    assert sandbox.commands.run("PATH=/a:$PATH bash -lc 'echo $PATH'").stdout == f"/a:{usual}"
    sandbox.files.write(".profile", "PATH=/b:$PATH")
    assert sandbox.commands.run("echo $PATH").stdout == f"/b:{usual}"


def test_the_hosts_profile_is_not_run(build):
    require_root()
    script = """mount -t tmpfs none /etc/profile.d
        echo 'PATH=/absent/bin:$PATH; . /absent/setup.sh' >/etc/profile.d/absent.sh
        exec "$@" """
    prefix = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    with checked_gateway(build, "--pool=0", prefix=prefix) as gateway:
        done = gateway.create().commands.run("sh -lc 'echo $PATH'")
        assert (done.stdout.startswith(VENV), "absent" in done.stdout + done.stderr) == (
            True,
            False,
        )
