"""Tests that Python code written as a script works in a cell, as do libraries that detect
notebooks.
"""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from harness.server import checked_server
from harness.waiting import wait_until

DEFINE_WORK = """
import concurrent.futures as cf, dataclasses, multiprocessing as mp
try: import math
except ImportError: pass
SCALE = 10
@dataclasses.dataclass
class Point:
    x: int
def work(n):
    return Point(math.isqrt(n) * SCALE)
"""


@pytest.mark.parametrize("method", [None, "spawn", "forkserver"])
def test_multiprocessing_runs_functions_defined_in_cells(python, method):
    python.run(DEFINE_WORK)
    outcome = python.run(
        f"if __name__ == '__main__':\n    context = mp.get_context({method!r})\n"
        "    with context.Pool(2) as pool: print(pool.map(work, [4, 9]))\n"
        "    with cf.ProcessPoolExecutor(1, context) as pool: print(pool.submit(work, 1).result())"
    )
    assert (outcome.stdout, outcome.stderr) == ("[Point(x=20), Point(x=30)]\nPoint(x=10)\n", "")


def test_pickle_and_getsource(each_venv_server):
    run = each_venv_server.run
    run(
        "import inspect, os, pickle\nclass A:\n    x = 1\nold = A\ndef f():\n    class L: pass\n    return L"
    )
    run("class A:\n    class B:\n        y = 2")
    sources = run("[inspect.getsource(x) for x in (old, A, A.B, f, f())]").main["json"]
    assert sources == [
        "class A:\n    x = 1\n",
        "class A:\n    class B:\n        y = 2\n",
        "    class B:\n        y = 2\n",
        "def f():\n    class L: pass\n    return L\n",
        "    class L: pass\n",
    ]
    assert run("all(pickle.loads(pickle.dumps(x)) is x for x in (A, f, os.system))").text == "True"


def test_unittest_and_argparse_see_no_arguments(python):
    code = "import argparse\np = argparse.ArgumentParser(); p.add_argument('-f', default=3)\np.parse_args().f"
    assert python.run(code).text == "3"
    outcome = python.run(
        "import unittest\nclass T(unittest.TestCase):\n  def test(self): pass\nunittest.main(exit=False);"
    )
    assert (outcome.error, "Ran 1 test" in outcome.stderr) == (None, True)


def test_modules_in_the_cwd_come_after_the_standard_library(server):
    for name in ("mine", "colorsys", "random"):
        (server.cwd / f"{name}.py").write_text("where = 'cwd'")
    code = "import mine, colorsys; mine.where, hasattr(colorsys, 'where')"
    assert server.new_context().run(code).text == "('cwd', False)"


@pytest.mark.parametrize(
    "code",
    [
        "sys.stdout.reconfigure(encoding='utf-8', line_buffering=True); print('é')",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8'); print('é')",
        "sys.stdout = codecs.getwriter('utf-8')(sys.stdout.detach()); print('é')",
        "sys.stdout.close(); print('é')",
        "sys.stdout.buffer.write(memoryview('é\\n'.encode()))",
        "subprocess.run(['echo', 'é'], stdout=sys.stdout)",
        "open(sys.stdout.fileno(), 'w', closefd=False, encoding='utf-8').write('é\\n')",
        "csv.writer(sys.stdout, lineterminator='\\n').writerow('é')",
        "logging.basicConfig(stream=sys.stdout, format='%(message)s'); logging.warning('é')",
        "t = threading.Thread(target=print, args='é'); t.start(); t.join()",
        "print('é', file=sys.__stdout__)",
    ],
)
def test_stdout_is_a_full_text_file(python, code):
    outcome = python.run(f"import codecs, csv, io, logging, subprocess, sys, threading\n{code}")
    assert (outcome.stdout, outcome.stderr, outcome.error) == ("é\n", "", None)
    assert python.run("print('next')\n!echo command").stdout == "next\ncommand\n"


def test_logging_warnings_and_failed_threads_go_to_stderr(python):
    outcome = python.run(
        "import logging, threading, warnings\nlogging.error('one')\nwarnings.warn('two')\n"
        "t = threading.Thread(target=int, args=['three']); t.start(); t.join()"
    )
    assert (outcome.stdout, outcome.error) == ("", None)
    assert outcome.stderr.startswith("ERROR:root:one\n")
    assert ":3: UserWarning: two" in outcome.stderr
    assert outcome.stderr.endswith("'three'\n")


def test_thread_output_between_cells_arrives_with_the_next_cell(shared_server, python):
    python.run(
        "import os, threading, time\ndef talk():\n"
        "  while not os.path.exists('talk'): time.sleep(0.005)\n"
        "  print('x' * 2**20 + 'lost', end=''); open('talked', 'w').close()\n"
        "threading.Thread(target=talk).start()"
    )
    (shared_server.cwd / "talk").touch()
    wait_until((shared_server.cwd / "talked").exists, "the thread has printed")
    outcome = python.run("print('next')")
    assert outcome.stdout == "x" * 2**20 + "next\n"
    assert "dropped 4 bytes" in outcome.stderr


@pytest.mark.parametrize(
    "base",
    [
        "Exception",
        "BaseException",
        "KeyboardInterrupt",
        "SystemExit",
        "GeneratorExit",
        "StopIteration",
        "SyntaxError",
        "__import__('bdb').BdbQuit",
        "__import__('asyncio').CancelledError",
    ],
)
def test_any_exception_keeps_its_name_and_its_full_value(each_venv_server, base):
    value = "\x1b[31m'é\"\n\u2028\0 " * (400_000 if base == "Exception" else 1)
    each_venv_server.run(f"class Outer:\n  class Answer({base}): pass\nvalue = {value!r}")
    outcome = each_venv_server.run("kept = 1\nraise Outer.Answer(value)")
    assert (outcome.error["name"], outcome.error["value"] == value, outcome.stderr) == (
        "Answer",
        True,
        "",
    )
    assert each_venv_server.run("globals().pop('kept')").text == "1"


def write_wheel(directory, name, files):
    info = f"{name}-1.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


@pytest.mark.release_only
def test_pip_installs_into_the_kernels_environment(build, tmp_path):
    venv.create(tmp_path, symlinks=True, with_pip=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parent.parent))
    with checked_server(build, "--python", tmp_path / "bin/python") as server:
        write_wheel(server.cwd, "plain", {"plain.py": ""})
        write_wheel(server.cwd, "linked", {"linked.pth": "elsewhere", "elsewhere/linked.py": ""})
        for pip, name in [("%pip", "plain"), ("!pip", "linked")]:
            assert server.run(f"import {name}").error["name"] == "ModuleNotFoundError"
            code = f"{pip} install -q --no-index -f . {name}\nimport {name}\n{name}.__file__"
            assert server.run(code).text.startswith(str(packages))
        assert server.run("import sys; sys.executable").text == str(tmp_path / "bin/python")
    assert subprocess.run([sys.executable, "-c", "import plain"], capture_output=True).returncode


def test_tqdm_keeps_its_text_bar(python):
    outcome = python.run("from tqdm.auto import tqdm\nsum(tqdm(range(3)))")
    assert (outcome.text, len(outcome.results), "3/3" in outcome.stderr) == ("3", 1, True)


def test_updating_and_clearing_a_display_do_no_harm(python):
    outcome = python.run(
        "from IPython.display import clear_output\nprint('a')\nhandle = display(1, display_id=True)\n"
        "handle.update(2)\nclear_output(wait=True)\nprint('b')"
    )
    assert ([r["text"] for r in outcome.results], outcome.stdout, outcome.error) == (
        ["1"],
        "a\nb\n",
        None,
    )
