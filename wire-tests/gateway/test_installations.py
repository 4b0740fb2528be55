"""Pythons and Nodes in awkward places: they work, and what lies beside them stays out of sight."""

import re
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness import server
from harness.gateway import checked_gateway
from harness.needs import need_root

pytestmark = pytest.mark.release_only


def write(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def make_venv(prefix):
    """Its template. It borrows our packages, except for pip."""
    venv.create(prefix)
    packages = next(prefix.glob("lib/*/site-packages"))
    for ours in Path(sysconfig.get_path("purelib")).resolve().iterdir():
        if not ours.name.startswith("pip") and ours.suffix != ".pth":
            (packages / ours.name).symlink_to(ours)
    return {"python": str(prefix / "bin/python"), "folders": [sys.prefix]}


@pytest.fixture(scope="module")
def gateway(build):
    host_side = server.Sandbox()
    root = host_side.root
    for directory in ("home", "home/bin", "node", "node/bin", "project"):
        write(root / directory / "secret")
    (root / "project").chmod(0o700)
    write(root / "node/bin/node", "#!/bin/sh\necho my node")
    write(root / "node/lib/node_modules/npm/cli", "#!/usr/bin/env node")
    (root / "node/bin/npm").symlink_to("../lib/node_modules/npm/cli")
    templates = {
        "base": make_venv(root / "home"),
        "code-interpreter-v1": make_venv(root / "project"),
    }
    (root / "closed").mkdir(0o700)
    templates["base"]["folders"].append("closed")
    arguments = ["--pool=0", f"--node={root}/node/bin/node"]
    with checked_gateway(build, *arguments, templates=templates, sandbox=host_side) as running:
        yield running


@pytest.fixture(scope="module")
def at_home(gateway):
    return gateway.create("base")


@pytest.fixture(scope="module")
def in_project(gateway):
    return gateway.create()


def secrets_in(sandbox, directory):
    return sandbox.commands.run(f"find {directory} -name secret").stdout


def test_a_python_whose_prefix_is_a_home_brings_only_its_libraries(gateway, at_home):
    assert secrets_in(at_home, gateway.host_side.home) == ""


def test_a_venv_that_is_a_closed_project_brings_only_its_own_parts(gateway, in_project):
    assert secrets_in(in_project, gateway.host_side.root / "project") == ""


def test_a_python_without_pip_gets_one(in_project):
    assert ".whl/pip" in in_project.commands.run("pip --version").stdout


def test_node_brings_only_its_global_packages(at_home):
    assert at_home.commands.run("npm").stdout == "my node\n"
    assert secrets_in(at_home, "/opt/sandbox/node") == ""


def test_what_the_sandboxes_user_cannot_read_is_named(gateway):
    need_root()
    assert re.findall("cannot read (.*);", gateway.log) == [f"{gateway.host_side.root}/closed"]
