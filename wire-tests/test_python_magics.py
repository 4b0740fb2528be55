"""Tests that each of ipykernel's magics works in cellrun-python, or says why it cannot."""

import re

import pytest

from harness.client import Context
from test_jupyter_client import kernel  # noqa: F401

LIST_MAGICS = """
names = get_ipython().magics_manager.lsmagic()
aliases = [name for name, _ in get_ipython().alias_manager.aliases]
{'line': sorted(names['line']), 'cell': sorted(names['cell']), 'aliases': sorted(aliases)}
"""
FAILING_CALL = "def f(n):\n    return 1 / n\nf(0)"


def everything_shown(outcome):
    texts = [result.get("text", "") for result in outcome.results]
    return "".join([outcome.stdout, outcome.stderr, *texts])


def test_the_magics_and_aliases_are_those_of_ipykernel(server):
    ours, stock = server.new_context(), server.new_context(language="python3")
    assert ours.run(LIST_MAGICS).text == stock.run(LIST_MAGICS).text
    assert "%store" in ours.run("%lsmagic").text


def test_the_added_magics_are_loaded_only_when_they_are_used(python):
    loaded = "import sys; any(name.endswith(('.commands', '.storemagic')) for name in sys.modules)"
    assert python.run(loaded).text == "False"
    assert "Shows a file" in everything_shown(python.run("%less?"))
    assert python.run(loaded).text == "True"


# Each cell, and a pattern for what it shows. The cells run in this order, in one context.
SESSION = [
    ("jars = 4", "^$"),
    ("jars + 1", "^5$"),
    ("%rerun", r"jars \+ 1\n.*5$"),
    ("%history -l 2", r"^jars \+ 1\n%rerun\n$"),
    ("%history -g s = ?", "^ +1: jars = 4\n"),
    ("%rerun -g jars +", "5$"),
    ("%recall 1", "not run\njars = 4$"),
    ("%macro again 2", "created"),
    ("again", "^5$"),
    ("%save saved.py 1", "were written"),
    ("%history -f saved.py 1-2", "Overwriting"),
    ("%load saved.py", r"not run\n.*jars \+ 1"),
    ("%less saved.py", r"^jars = 4\njars \+ 1\n$"),
    ("more saved.py", "^jars = 4"),
    ("%man ls", "(?i)ls|not installed"),
    ("%clear", "^$"),
    ("%edit saved.py", "no editor"),
    ("%ed", "no editor"),
    ("%autosave 60", "no effect"),
    ("%connect_info", "only client"),
    ("%qtconsole", "only client"),
    ("%subshell", "no subshells"),
    ("%gui qt", "no effect"),
    ("%gui asyncio", "^$"),
    ("%config DisplayFormatter.active_types", "text/html"),
    ("%logstart -o -q log.py", ""),
    ("jars * 11", "44"),
    ("%logstop\n%cat log.py", r"#\[Out\]# 44"),
    ("%autocall 1\nnegate = lambda n: -n", "Smart"),
    ("negate 3", "-3$"),
    ("%autocall 0", "Off"),
    ("store = more = 3", "^$"),
    ("store", "^3$"),
    ("%reset", "^$"),
    ("'jars' in dir()", "^False$"),
    ("%rehashx\n%printf ok", "^ok$"),
]


def test_a_session_of_magics(each_venv_server, tmp_path):
    context = each_venv_server.new_context(cwd=str(tmp_path))
    for code, pattern in SESSION:
        outcome = context.run(code)
        assert outcome.error is None, (code, outcome.error)
        assert re.search(pattern, everything_shown(outcome), re.S), (code, outcome)
    context.delete()


def test_stored_values_reach_other_contexts_and_ipykernel(server):
    first = Context(server, server.contexts()[0]["id"])
    assert first.run("rows = [1]\n%store rows\nrows.append(2)").stdout == "Stored 'rows' (list)\n"
    first.restart()
    for context in (first, server.new_context(), server.new_context(language="python3")):
        assert context.run("%store -r\nrows").text == "[1]"
    assert first.run("import threading; rows = threading.Lock()\n%store rows").error
    assert re.search(r"rows +-> \[1\]", first.run("%store").stdout)
    assert "no stored variable" in first.run("%store -z\n%store -r rows").stdout


def test_store_deletes_only_stored_values(server):
    profile = server.environment.home / ".ipython/profile_default"
    server.run("n = 1\n%store n")
    (profile / "config.py").touch()
    server.run("%store -d ../../config.py")
    assert (profile / "config.py").exists()


def test_the_debugger_reads_the_cells_input(each_venv_server):
    context = each_venv_server.new_context()
    context.run(FAILING_CALL)
    assert "70\n" in context.run("%debug", stdin="p n + 70\nq\n").stdout
    context.run("%pdb on")
    outcome = context.run(FAILING_CALL, stdin="p n + 80\nq\n")
    assert (outcome.error["name"], outcome.stderr) == ("ZeroDivisionError", "")
    assert "80\n" in outcome.stdout
    context.delete()


def test_pdb_prompts_a_client_that_allows_input(python):
    stream = python.start("%pdb on\n" + FAILING_CALL, allow_stdin=True)
    assert stream.read_until("input_request")["prompt"] == "ipdb> "
    assert python.post("input", value="q").status == 200
    assert stream.finish().error["name"] == "ZeroDivisionError"


@pytest.mark.parametrize("code", ["%debug", "%debug f(1)", "breakpoint()", "%pdb on\nf(0)"])
def test_without_input_the_debugger_says_why_it_cannot_run(python, code):
    python.run(FAILING_CALL)
    assert "this cell has no input" in python.run(code).stderr


def test_reset_asks_a_cell_that_has_input(python):
    python.run("n = 1\n%reset", stdin="n\n")
    assert python.run("n").text == "1"


@pytest.mark.parametrize("backend", ["qt", "notebook", "widget"])
def test_figures_stay_inline_with_a_backend_that_needs_a_screen(each_venv_server, backend):
    code = f"%matplotlib {backend}\nimport matplotlib.pyplot as plt\nplt.subplots(dpi=20);"
    outcome = each_venv_server.run(code)
    assert "needs a screen" in outcome.stderr
    assert (outcome.error, ["png" in result for result in outcome.results]) == (None, [True])


def test_xmode_changes_the_traceback_only(each_venv_server):
    context = each_venv_server.new_context()
    error = context.run("%xmode Verbose\n" + FAILING_CALL).error
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "n = 0" in error["traceback"]
    assert "cellrun_kernel" not in error["traceback"]
    assert context.run("1 +").error["name"] == "SyntaxError"
    context.delete()


def test_autoawait_can_choose_another_runner(python):
    python.run(
        "def runner(statement):\n    print('runner')\n    list(statement.__await__())\n"
        "async def seven(): return 7\n%autoawait runner"
    )
    outcome = python.run("await seven()")
    assert (outcome.stdout, outcome.text) == ("runner\n", "7")


def test_the_magics_that_need_one_of_jupyters_clients(kernel):  # noqa: F811
    def run(code):
        reply, messages = kernel.run(code)
        return reply, {message["msg_type"]: message["content"] for message in messages}

    assert "clear_output" in run("%clear")[1]
    assert run("%recall 1")[0]["payload"][0]["text"] == "%clear"
    assert (
        f"--existing {kernel.manager.connection_file}" in run("%connect_info")[1]["stream"]["text"]
    )


def test_uv_runs_on_the_kernels_python(python):
    assert "Name: ipython" in python.run("%uv pip show ipython").stdout
