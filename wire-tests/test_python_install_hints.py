"""Tests the line that ends the traceback of a missing module, and says how to install it."""

import sys
import venv
from pathlib import Path

import IPython
import pytest

from harness.prerequisites import require
from harness.server import checked_server

START = "To install it, run this in a cell: "


def hint(outcome):
    last_line = outcome.error["traceback"].rstrip("\n").rpartition("\n")[2]
    return last_line.removeprefix(START) if last_line.startswith(START) else None


def test_the_hint_leaves_the_name_and_the_value_alone(python):
    error = python.run("import docx").error
    assert (error["name"], error["value"]) == ("ModuleNotFoundError", "No module named 'docx'")
    assert f"No module named 'docx'\n{START}%pip install python-docx" in error["traceback"]
    caught = python.run("try: import docx\nexcept ImportError as e: print(e, vars(e))")
    assert caught.stdout == "No module named 'docx' {}\n"


@pytest.mark.parametrize(
    ("code", "distribution"),
    [
        ("import cv2", "opencv-python-headless"),
        ("import tabula", "tabula-py"),
        ("%load_ext sql", "jupysql"),
        ("from skimage.io import imread", "scikit-image"),
        ("import sentence_transformers as st", "sentence-transformers"),
        ("import importlib; importlib.import_module('fitz')", "pymupdf"),
        ("from google import genai", "google-genai"),
        ("import google.generativeai as genai", "google-generativeai"),
        ("import pandas as pd; pd.DataFrame().to_markdown()", "tabulate"),
    ],
)
def test_the_hint_names_the_distribution(python, code, distribution):
    assert hint(python.run(code)) == f"%pip install {distribution}"


@pytest.mark.parametrize(
    "code",
    [
        "import numpy.nonesuch",
        "from json import nonesuch",
        "import winreg",
        "import win32com.client",
        "import _nonesuch",
        "import urllib2",
        "from .sibling import name",
        "__package__ = 'json'\nfrom .sibling import name",
        "import utils",
        "import my_module",
        "import google.nonesuch",
        "import sys; sys.modules['docx'] = None; import docx",
        "__import__('a b; c')",
        "raise ModuleNotFoundError('my own words')",
        "try: import docx\nexcept ImportError: from json import nonesuch",
    ],
)
def test_no_hint_where_installing_would_not_help(python, code):
    outcome = python.run(code)
    assert outcome.error["name"] in ("ImportError", "ModuleNotFoundError")
    assert hint(outcome) is None


@pytest.mark.parametrize(
    "path",
    [
        "work/a/b/ledger.py",
        "work/a/ledger/sums.py",
        "work/Ledger.py",
        "work/ledger.ipynb",
        "ledger.py",
    ],
)
def test_no_hint_for_the_users_own_file(shared_server, tmp_path, path):
    (tmp_path / "work").mkdir()
    context = shared_server.new_context(cwd=str(tmp_path / "work"))
    assert hint(context.run("import ledger")) == "%pip install ledger"
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).touch()
    assert hint(context.run("import ledger")) is None
    context.delete()


@pytest.mark.release_only
def test_the_command_suits_a_python_without_pip(build, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    for path in Path(IPython.__file__).parents[1].iterdir():
        if path.name not in ("pip", "uv"):
            (packages / path.name).symlink_to(path)
    python = tmp_path / "bin/python"
    with checked_server(build, "--python", python) as server:
        without_uv = server.run("import docx", env_vars={"PATH": str(tmp_path)})
        assert hint(without_uv) == (
            f"!{python} -m ensurepip && {python} -m pip install python-docx"
        )
        with_uv = {"PATH": f"{Path(sys.executable).parent}:/bin"}
        assert hint(server.run("import docx", env_vars=with_uv)) == "%uv pip install python-docx"
        assert f"environment at: {tmp_path}" in server.run("%uv pip list", env_vars=with_uv).stderr


@pytest.mark.release_only
@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_hints_on_another_python(request, build, version):
    python = request.config.rootpath / f".tools/python{version}/bin/python"
    require(python.exists(), "a Python that scripts/test installs where there is micromamba")
    with checked_server(build, "--python", python) as server:
        assert hint(server.run("import docx")).endswith("pip install python-docx")
        assert hint(server.run("import annotationlib, imp")) is None
