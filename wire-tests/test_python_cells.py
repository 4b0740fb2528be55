"""Tests Python cells on cellrun's kernel: values, IPython's magics, figures and tracebacks."""

import base64

import pytest

from harness.waiting import wait_until


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("1 + 1", "2"),
        ("x = 1", None),
        ("None", None),
        ("1 + 1;  # quiet", None),
        ("x = 1; x", "1"),
        ("'a\\nb'", "a\\nb"),
        ("    x = 2\n    if x:\n        x += 1\n    x", "3"),
        ("\tx = '''\nflush left'''\n\tlen(x)", "11"),
        ("x = '''a\n  \n%b\n>>> c'''\nlen(x)", "13"),
        ("\ufeffx = 'é😀'\r\nlen(x)\r\n", "2"),
        ("# nothing", None),
        ("x = !echo a; echo b\nx", "['a', 'b']"),
        ("\n\n%%capture c\n!echo a\n", None),
        ("import asyncio\nawait asyncio.sleep(0, 7)", "7"),
        ("__name__", "__main__"),
    ],
)
def test_the_value_of_a_cell(each_venv_server, code, text):
    outcome = each_venv_server.run(code)
    assert (outcome.text, outcome.stdout, outcome.stderr) == (text, "", "")


def test_long_collections_are_not_truncated(shared_server):
    assert shared_server.run("list(range(5000))").text.endswith(" 4999]")


def test_magics_and_commands(python):
    assert python.run("name = 'x y'\n!echo '{name}'; exit 3\n_exit_code").stdout == "x y\n"
    assert python.run("_").text == "3"
    python.run("%%writefile made.py\nanswer = 42")
    assert python.run("%run made.py\nanswer").text == "42"
    assert python.run("ls made.py").stdout == "made.py\n"
    timed = python.run("%%time\nanswer + 1")
    assert (timed.text, "Wall time" in timed.stdout) == ("43", True)
    python.run("%%capture caught\nprint('a')\n!echo b")
    assert python.run("caught.stdout.split()").text == "['a', 'b']"
    assert "Return the number of items" in python.run("len?").results[0]["text"]


def test_rich_reprs(python):
    code = "class A:\n  def _repr_html_(self): return '<b>'\n  def __repr__(self): return 'A'\nA()"
    assert python.run(code).main.items() >= {"text": "A", "html": "<b>"}.items()


@pytest.mark.parametrize("ending", ["plt.show()", "", "%matplotlib inline"])
def test_a_figure_is_one_png(python, ending):
    (figure,) = python.run(
        f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}\npass"
    ).results
    assert base64.b64decode(figure["png"]).startswith(b"\x89PNG")
    assert (figure["is_main_result"], figure["extra"]) == (False, {})
    assert python.run("1").results == [python.run("1").main]


def test_a_traceback_has_only_the_users_frames_and_lines(python):
    python.run("def f():\n    raise KeyError('k')")
    error = python.run("\n\n%env A=1\nx = '\f'\nf()").error
    assert error == {
        "type": "error",
        "name": "KeyError",
        "value": "'k'",
        "traceback": "Traceback (most recent call last):\n"
        "  Cell In[2], line 5, in <module>\n    f()\n"
        "  Cell In[1], line 2, in f\n    raise KeyError('k')\n"
        "KeyError: 'k'",
    }


@pytest.mark.parametrize(
    ("code", "name", "in_traceback"),
    [
        ("x = 1\ndef (", "SyntaxError", "line 2"),
        ("if x:\nx", "IndentationError", "line 2"),
        ("def f():\n    x\n  y", "IndentationError", "Cell In["),
        ("print('a'", "SyntaxError", "never closed"),
        ("return 1", "SyntaxError", "outside function"),
        ("'\0'", ("SyntaxError", "ValueError"), "null bytes"),
        ("import sys; sys.exit(2)", "SystemExit", "SystemExit: 2"),
        ("quit(3)", "SystemExit", "SystemExit: 3"),
        ("exit()", "SystemExit", "exit()"),
        ("input('name? ')", "EOFError", "no standard input"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt", "line 1"),
        ("def f(): f()\nf()", "RecursionError", "repeated"),
        ("import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep('x')", "TypeError", "line 3"),
        ("try: 1 / 0\nexcept Exception as e: raise OSError from e", "OSError", "ZeroDivision"),
    ],
)
def test_an_error_keeps_the_state(shared_server, code, name, in_traceback):
    shared_server.run("kept = 5")
    outcome = shared_server.run(code)
    assert outcome.error["name"] in name
    assert in_traceback in outcome.error["traceback"]
    for ours in ("cellrun_kernel", "interactiveshell", "codeop", "tokenize"):
        assert ours not in outcome.error["traceback"]
    assert outcome.stderr == ""
    assert shared_server.run("kept").text == "5"


def test_an_interrupt_ends_a_cell_that_captures_a_command(python, shared_server):
    stream = python.start("lines = !touch capturing; sleep 600\nwent_on = True")
    wait_until((shared_server.cwd / "capturing").exists, "the command runs")
    stream.disconnect()
    assert python.run("'went_on' in dir()").text == "False"


def test_the_kernel_exports_none_of_its_libraries_to_extensions(python):
    code = "import ctypes\n[hasattr(ctypes.CDLL(None), n) for n in ('zmq_send', 'json_object_get')]"
    assert python.run(code).text == "[False, False]"
