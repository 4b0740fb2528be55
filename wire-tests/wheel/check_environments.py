"""The wheel in each kind of Python environment, and installs from source."""

import os
import re
import sys

import pytest

from harness.images import import_debian, import_tar, small_root
from harness.installs import PROBE, ROOT, UV, check_probe, run

PINS = ["--constraint", ROOT / "requirements/run.txt"]


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


def install_with_uv(directory, base_python, *requirements):
    """Makes a venv, installs into it, and returns its Python."""
    run(UV, "venv", "--python", base_python, directory)
    run(UV, "pip", "install", "--python", directory / "bin/python", *PINS, *requirements)
    return directory / "bin/python"


def run_in_sandbox(python, cell, language="python"):
    script = "import cellrun, sys\nwith cellrun.Session(language=sys.argv[2]) as session:\n"
    script += "    execution = session.run(sys.argv[1]); print(execution.error or execution.text)"
    return run(python, "-c", script, cell, language).splitlines()[0]


@pytest.fixture(scope="module")
def uv_python(wheel, tmp_path_factory):
    """The Python of a venv of uv's that has the extra `data` and pyzmq. Its path has a space."""
    directory = tmp_path_factory.mktemp("uv") / "my venv"
    return install_with_uv(directory, "/usr/bin/python3", f"{wheel}[data]", "pyzmq")


def test_cells_run_under_uv(uv_python):
    check_probe(run(uv_python, "-c", PROBE))


def test_cells_run_in_an_image_with_its_python_and_in_one_without(uv_python, tmp_path):
    programs, state_dir = uv_python.parent, tmp_path / "state/cellrun"
    import_debian(programs, state_dir)
    import_tar(programs, state_dir, "small", small_root())
    cell = 'import subprocess, sys; sys.executable, subprocess.call(["sudo", "id"])'
    script = f"import cellrun\nwith cellrun.Session() as s: print(s.run({cell!r}).text)"
    for image, python in {
        "debian": "/usr/bin/python3",
        "small": "/.cellrun/venv/bin/python",
    }.items():
        output = run("env", f"CELLRUN_IMAGE={image}", uv_python, "-c", script)
        assert f"('{python}', 0)" in output


def test_the_extra_brings_the_data_packages_and_sandboxes_need_not_compile_them(uv_python):
    cell = """
import os, matplotlib.pyplot, numpy, pandas, PIL.Image, cellrun_kernel.kernel
pandas.DataFrame([1]).style.to_html()
modules = matplotlib.pyplot, numpy, pandas, PIL.Image, cellrun_kernel.kernel
[module.__name__ for module in modules if not os.path.exists(module.__cached__)]"""
    assert run_in_sandbox(uv_python, cell) == "[]"


def test_a_cells_own_zeromq_works_beside_ours(uv_python):
    cell = """
import zmq
context = zmq.Context()
left, right = context.socket(zmq.PAIR), context.socket(zmq.PAIR)
left.bind("inproc://pair"), right.connect("inproc://pair"), left.send(b"hello")
right.recv(), len(zmq.curve_keypair())  # our ZeroMQ has no CURVE"""
    assert run_in_sandbox(uv_python, cell) == "(b'hello', 2)"


def test_typescript_runs_on_the_hosts_node(uv_python):
    assert run_in_sandbox(uv_python, "const n: number = 6; n * 7", "typescript") == "42"


@pytest.mark.parametrize("how", ["option", "variable"])
def test_the_user_can_name_another_python(uv_python, how):
    other = ROOT / ".tools/python3.10/bin/python"
    options = ["--python", other] if how == "option" else []
    variables = os.environ | ({"CELLRUN_PYTHON": str(other)} if how == "variable" else {})
    report = run(uv_python.with_name("cellrun"), "doctor", *options, env=variables)
    assert re.search(r"^python +ok +3\.10\.", report, re.MULTILINE), report


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_cells_run_on_the_oldest_and_the_newest_python(wheel, tmp_path, version):
    python = install_with_uv(tmp_path / "venv", ROOT / f".tools/python{version}/bin/python", wheel)
    assert check_probe(run(python, "-c", PROBE))["version"].startswith(f"{version}.")


@pytest.mark.timeout(600)
def test_cells_run_in_a_conda_environment(wheel, tmp_path):
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(
        "micromamba",
        "create",
        "--yes",
        *channel,
        "--prefix",
        tmp_path / "env",
        "python=3.13",
        "pip",
    )
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", *PINS, wheel)
    assert "conda-forge" in check_probe(run(python, "-c", PROBE))["version"]


def test_the_command_of_uv_tool_runs_cells_in_the_tools_environment(wheel, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    run(UV, "tool", "install", "--python", "/usr/bin/python3", wheel, env=os.environ | places)
    client = "from e2b_code_interpreter import Sandbox\n"
    client += "print(Sandbox.create().run_code('import IPython; IPython.__file__').text)"
    output = run(tmp_path / "bin/cellrun", "gateway", "--", sys.executable, "-c", client)
    assert f"{tmp_path}/tools/cellrun/lib/" in output


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [[f"git+file://{ROOT}"], ["-e", ROOT]], ids=["git", "editable"])
def test_pip_builds_from_source(tmp_path, source):
    # conda-forge's Python has no libpython to embed.
    run(ROOT / ".tools/python3.10/bin/python", "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", *source)
    check_probe(run(python, "-c", PROBE))


@pytest.mark.timeout(600)
def test_a_build_without_its_tools_names_them_all_at_once(bare):
    build_tools = ["scikit-build-core", "cloudpickle", "cmake", "ninja"]
    pins = ["--constraint", ROOT / "requirements/wheel.txt"]
    run(sys.executable, "-m", "pip", "download", "--dest", bare.wheelhouse, *pins, *build_tools)
    source = bare.wheelhouse / "source"
    run("git", "clone", "--quiet", ROOT, source)
    output = bare.pip("wheel", "--no-deps", "/mnt/source", status=1)
    (command,) = re.findall(r"apt-get install (.*)", output)
    assert set(command.split()) == {
        *("gcc", "libc6-dev", "pkg-config", "python3-dev", "npm", "node-llhttp", "zlib1g-dev"),
        *("libevent-dev", "libzmq3-dev", "libjansson-dev", "libsodium-dev", "libseccomp-dev"),
        *("libssl-dev", "libsqlite3-dev", "libarchive-dev", "libwslay-dev"),
    }
