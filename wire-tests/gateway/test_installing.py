"""Tests that packages can be installed in a sandbox in the usual ways, and that CJK text is drawn."""

import re
from pathlib import Path

import pytest

from harness.gateway import cell_stdout, checked_gateway
from harness.packages import make_npm_package, make_wheel, upload
from harness.prerequisites import require

PYTHON_INSTALLERS = {
    "by_user": "pip install --user --no-index",
    "by_uv": "uv pip install --system --no-index",
    "by_uv_plainly": "uv pip install --no-index",
}


@pytest.fixture(
    scope="module",
    params=[(), ("unshare", "--map-user=1000", "--map-group=1000")],
    ids=["own-user", "not-root"],
)
def gateway(build, request):
    with checked_gateway(build, "--pool=0", prefix=request.param) as running:
        yield running


def test_python_packages_are_usable_at_once_and_private(gateway, sandbox):
    names = list(PYTHON_INSTALLERS)
    find = f"from importlib.util import find_spec; print([n for n in {names} if find_spec(n)])"
    assert cell_stdout(sandbox, find) == "[]"
    for name, installer in PYTHON_INSTALLERS.items():
        sandbox.commands.run(f"{installer} {upload(sandbox, make_wheel(name))}")
        assert cell_stdout(sandbox, f"import {name}; print({name}.name)") == name
        assert sandbox.commands.run(f"sh -lc {name}").stdout == f"{name}\n"
    assert sandbox.files.exists("~/.local/bin/by_user")
    with gateway.create() as other:
        assert cell_stdout(other, find) == "[]"


def test_a_user_install_takes_the_place_of_the_hosts_package(sandbox):
    sandbox.commands.run(
        f"pip install --user --no-index {upload(sandbox, make_wheel('tqdm', '99'))}"
    )
    code = "import tqdm; print(tqdm.version)"
    assert cell_stdout(sandbox, code) == "99"
    assert sandbox.commands.run(f"python -c '{code}'").stdout == "99\n"


def test_a_user_install_can_be_upgraded_and_removed(sandbox):
    files = "find ~/.local -iname 'mine*' -printf '%f\\n' | sort"
    for version in ("1", "2"):
        wheel = upload(sandbox, make_wheel("mine", version))
        sandbox.commands.run(f"pip install --user --no-index {wheel}")
    assert re.findall(r".*dist-info", sandbox.commands.run(files).stdout) == ["mine-2.dist-info"]
    sandbox.commands.run("pip uninstall -y mine")
    assert sandbox.commands.run(files).stdout == ""


def test_uv_still_installs_into_a_projects_own_venv(sandbox):
    wheel = upload(sandbox, make_wheel("mine"))
    script = f"uv venv -q && uv pip install -q --no-index {wheel} && .venv/bin/mine; type mine || :"
    assert sandbox.commands.run(script).stdout == "mine\n"


def test_a_global_npm_package_is_usable_at_once_and_private(gateway, sandbox):
    assert sandbox.run_code("require('mine')", language="js").error
    sandbox.commands.run(f"npm install -g --offline {upload(sandbox, make_npm_package('mine'))}")
    assert sandbox.commands.run("sh -lc mine").stdout == "mine\n"
    assert cell_stdout(sandbox, "console.log(require('mine').name)", language="js") == "mine"
    code = "import { name } from 'mine'; console.log(name, (await import('mine')).name)"
    assert cell_stdout(sandbox, code, language="ts") == "mine mine"
    with gateway.create() as other:
        assert other.commands.run("command -v mine; ls $NODE_PATH").stdout == ""


@pytest.mark.release_only
def test_matplotlib_draws_cjk_text_whatever_the_theme(build):
    require(any(Path("/usr/share/fonts").rglob("wqy-microhei*")), "the package fonts-wqy-microhei")
    # matplotlib warns of each character that it finds in no font.
    code = """if True:
        import io, warnings, matplotlib.pyplot as plt, seaborn
        warnings.filterwarnings("error", "Glyph")
        for set_theme in (plt.rcdefaults, seaborn.set_theme, lambda: plt.rc("font", family="serif")):
            set_theme()
            plt.title("销售额 ひらがな 한글", weight="bold")
            for kind in ("png", "svg", "pdf"):
                plt.savefig(io.BytesIO(), format=kind)
            plt.close()
        print("drawn")"""
    with checked_gateway(build, "--pool=0") as gateway:
        sandbox = gateway.create()
        assert cell_stdout(sandbox, code) == "drawn"
        sandbox.files.write("draw.py", code)
        done = sandbox.commands.run("python draw.py")
        assert (done.stdout, done.stderr) == ("drawn\n", "")


@pytest.mark.release_only
@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_the_user_site_comes_before_the_hosts_packages_in_other_pythons(build, version):
    python = Path(__file__).parents[2] / f".tools/python{version}/bin/python"
    require(python.exists(), f"Python {version}")
    with checked_gateway(build, "--pool=0", f"--python={python}") as gateway:
        sandbox = gateway.create()
        assert cell_stdout(sandbox, "print(1)") == "1"
        wheel = upload(sandbox, make_wheel("pexpect", "99"))
        sandbox.commands.run(f"pip install --user --no-index {wheel}")
        code = "import sys; sys.modules.pop('pexpect', 0); import pexpect; print(pexpect.version)"
        assert cell_stdout(sandbox, code) == "99"
