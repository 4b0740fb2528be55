"""Tests our kernels under Jupyter's own tools, after `cellrun install-kernel` has registered them.

The tools are nbconvert, the console, and the conformance suite jupyter_kernel_test.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import ClassVar
from unittest import mock

import jupyter_kernel_test
import nbformat
import pexpect
import pytest

from harness.server import TempEnvironment
from harness.waiting import TIMEOUT_S

JUPYTER = str(Path(sys.executable).parent / "jupyter")


def install(build, environment, *arguments):
    command = [build / "cellrun", "install-kernel", "--python", sys.executable, *arguments]
    return subprocess.run(command, env=environment.env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def installed(build):
    """A TempEnvironment with our three kernels installed. Its variables are set in os.environ."""
    environment = TempEnvironment()
    for language in ("python", "js", "bash"):
        assert install(build, environment, "--language", language).returncode == 0
    with mock.patch.dict(os.environ, environment.env):
        yield environment
    environment.remove()


def test_install_kernel_takes_a_name_and_a_prefix(build, installed):
    done = install(build, installed, "--name", "Mine", "--prefix", installed.cwd)
    directory = installed.cwd / "share/jupyter/kernels/mine"
    assert str(directory) in done.stdout
    assert json.loads((directory / "kernel.json").read_text())["language"] == "python"
    done = install(build, installed, "--name", "../up")
    assert (done.returncode, "ASCII letters" in done.stderr) == (2, True)


@pytest.mark.release_only
def test_nbconvert_executes_a_notebook(installed):
    sources = [
        "print('hi')\n6 * 7",
        "import pandas as pd\npd.DataFrame({'a': [1.5, None]}).plot(figsize=(1, 1));",
        "import ipywidgets as w\nbox = w.Text('before'); box.value = 'inside'\nbox",
        "handle = display('old', display_id=True); handle.update('new')",
    ]
    path = installed.cwd / "a.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)]), path)
    options = ["--execute", "--inplace", "--ExecutePreprocessor.kernel_name=cellrun"]
    subprocess.run([JUPYTER, "nbconvert", *options, path], check=True)

    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    printed, plotted, widget, updated = (cell.outputs for cell in notebook.cells)
    assert (printed[0].text, printed[1].data) == ("hi\n", {"text/plain": "42"})
    assert "image/png" in plotted[0].data
    assert [output.output_type for output in widget] == ["execute_result"]
    assert "inside" in json.dumps(notebook.metadata.widgets)
    assert updated[0].data == {"text/plain": "'new'"}


@pytest.mark.release_only
def test_jupyter_console(installed):
    arguments = ["console", "--kernel=cellrun", "--simple-prompt"]
    console = pexpect.spawn(JUPYTER, arguments, timeout=TIMEOUT_S, encoding="utf-8")
    for expected, typed in [
        ("In [1]:", "int(input('how' + 'many? ')) * 7"),
        ("howmany? ", "6"),
        ("42", ""),
    ]:
        console.expect_exact(expected)
        console.sendline(typed)
    console.expect_exact("In [2]:")
    console.sendline("exit")
    console.expect(pexpect.EOF)
    console.close()
    assert console.exitstatus == 0


@pytest.mark.usefixtures("installed")
class TestConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "cellrun"
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('test', file=sys.stderr)"
    completion_samples: ClassVar = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples: ClassVar = ["1", "print('hi')", "def f(x):\n  return x\n\n"]
    incomplete_code_samples: ClassVar = ["print('''a", "def f(x):\n  x"]
    invalid_code_samples: ClassVar = ["import = 7q"]
    code_page_something = "zip?"
    code_generate_error = "raise ValueError"
    code_execute_result: ClassVar = [
        {"code": "1+2+3", "result": "6"},
        {"code": "[1]", "result": "[1]"},
    ]
    code_display_data: ClassVar = [
        {"code": "from IPython.display import HTML; display(HTML('a'))", "mime": "text/html"}
    ]
    code_history_pattern = "1?2*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


@pytest.mark.usefixtures("installed")
class TestJavaScriptConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "cellrun-javascript"
    language_name = "javascript"
    file_extension = ".js"
    code_hello_world = "console.log('hello, world')"
    code_stderr = "console.error('test')"
    completion_samples: ClassVar = [{"text": "Math.ab", "matches": {"abs"}}]
    complete_code_samples: ClassVar = ["1", "function f() {}"]
    incomplete_code_samples: ClassVar = ["function f() {", "`a"]
    invalid_code_samples: ClassVar = ["let = = 7"]
    code_generate_error = "throw new Error('no')"
    code_execute_result: ClassVar = [{"code": "1+2+3", "result": "6"}]
    code_display_data: ClassVar = [{"code": "display.html('a')", "mime": "text/html"}]
    code_inspect_sample = "Math.abs"


@pytest.mark.usefixtures("installed")
class TestBashConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "cellrun-bash"
    language_name = "bash"
    file_extension = ".sh"
    code_hello_world = "echo 'hello, world'"
    code_stderr = "echo test >&2"
    completion_samples: ClassVar = [{"text": "true; unalia", "matches": {"unalias"}}]
    code_generate_error = "false"
    code_inspect_sample = "cd"


@pytest.mark.usefixtures("installed")
class TestWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "cellrun"
    support_iopub_welcome = True
