"""Tests which parts of a Python or Node installation the gateway mounts in a sandbox.

An interpreter that is installed among private files must work, and those files must stay hidden.
"""

import re
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness import server
from harness.gateway import checked_gateway
from harness.prerequisites import require_root

pytestmark = pytest.mark.release_only


def write_executable(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def make_venv(prefix):
    """Creates a venv that links to the test's packages except pip, and returns its template."""
    venv.create(prefix)
    packages = next(prefix.glob("lib/*/site-packages"))
    for ours in Path(sysconfig.get_path("purelib")).resolve().iterdir():
        if not ours.name.startswith("pip") and ours.suffix != ".pth":
            (packages / ours.name).symlink_to(ours)
    return {"python": str(prefix / "bin/python"), "folders": [sys.prefix]}


@pytest.fixture(scope="module")
def gateway(build):
    """A gateway whose Pythons and Node each have files named "secret" beside them."""
    environment = server.TempEnvironment()
    root = environment.root
    for directory in ("home", "home/bin", "node", "node/bin", "project"):
        write_executable(root / directory / "secret")
    (root / "project").chmod(0o700)
    write_executable(root / "node/bin/node", "#!/bin/sh\necho my node")
    write_executable(root / "node/lib/node_modules/npm/cli", "#!/usr/bin/env node")
    (root / "node/bin/npm").symlink_to("../lib/node_modules/npm/cli")
    templates = {
        "base": make_venv(root / "home"),
        "code-interpreter-v1": make_venv(root / "project"),
    }
    (root / "closed").mkdir(0o700)
    templates["base"]["folders"].append("closed")
    arguments = ["--pool=0", f"--node={root}/node/bin/node"]
    with checked_gateway(
        build, *arguments, templates=templates, environment=environment
    ) as running:
        yield running


@pytest.fixture(scope="module")
def home_venv_sandbox(gateway):
    return gateway.create("base")


@pytest.fixture(scope="module")
def project_venv_sandbox(gateway):
    return gateway.create()


def secrets_in(sandbox, directory):
    return sandbox.commands.run(f"find {directory} -name secret").stdout


def test_a_python_installed_in_a_home_exposes_only_its_libraries(gateway, home_venv_sandbox):
    assert secrets_in(home_venv_sandbox, gateway.environment.home) == ""


def test_a_venv_at_the_root_of_a_private_project_exposes_only_the_venv(
    gateway, project_venv_sandbox
):
    assert secrets_in(project_venv_sandbox, gateway.environment.root / "project") == ""


def test_pip_is_provided_for_a_python_that_lacks_it(project_venv_sandbox):
    assert ".whl/pip" in project_venv_sandbox.commands.run("pip --version").stdout


def test_node_exposes_only_its_global_packages(home_venv_sandbox):
    assert home_venv_sandbox.commands.run("npm").stdout == "my node\n"
    assert secrets_in(home_venv_sandbox, "/opt/sandbox/node") == ""


def test_a_folder_that_the_sandbox_user_cannot_read_is_logged(gateway):
    require_root()
    assert re.findall("cannot read (.*);", gateway.log) == [f"{gateway.environment.root}/closed"]
