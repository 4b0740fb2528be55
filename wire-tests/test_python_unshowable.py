"""Tests that a result or a figure that cannot be shown at all is the cell's error."""

import pytest

BAD = "class Bad:\n    def __repr__(self):\n        raise {}('no text')\n"
PYPLOT = "import matplotlib.pyplot as plt\n"
BAD_TITLE = PYPLOT + "figure, axes = plt.subplots(dpi=20)\naxes.set_title(r'$\\nonesuch$')\n"
TOO_LARGE = PYPLOT + "figure, axes = plt.subplots(figsize=(10**6, 1))\n"


def assert_clean(traceback):
    assert not any(word in traceback for word in ("IPython", "cellrun_kernel", "decorator"))


@pytest.mark.parametrize("name", ["ValueError", "NotImplementedError"])
@pytest.mark.parametrize("value", ["Bad()", "[1, Bad()]", "{'a': Bad()}", "%time Bad()"])
def test_a_last_expression_whose_repr_raises(each_venv_server, name, value):
    outcome = each_venv_server.run(BAD.format(name) + value)
    assert (outcome.error["name"], outcome.error["value"]) == (name, "no text")
    assert (outcome.results, outcome.stderr) == ([], "")
    places = [line for line in outcome.error["traceback"].split("\n") if ", line " in line]
    assert [place.partition(", ")[2] for place in places] == [
        "line 4, in <module>",
        "line 3, in __repr__",
    ]
    assert_clean(outcome.error["traceback"])
    assert each_venv_server.run("1").text == "1"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import polars as pl\npl.LazyFrame({'a': [1]}).select('b')", "ColumnNotFoundError"),
        ("import pandas as pd\npd.DataFrame({'a': ['x']}).style.format('{:.2f}')", "ValueError"),
        (
            "import io\nfrom PIL import Image\nfile = io.BytesIO()\n"
            "Image.effect_noise((99, 99), 9).save(file, 'PNG')\n"
            "Image.open(io.BytesIO(file.getvalue()[:999]))",
            "OSError",
        ),
        ("10 ** 300_000", "ValueError"),
    ],
    ids=["polars", "styler", "pillow", "integer"],
)
def test_a_lazy_value_that_fails_when_it_is_shown(python, code, name):
    outcome = python.run(code)
    assert (outcome.error["name"], outcome.results, outcome.stderr) == (name, [], "")


def test_a_failing_duckdb_query_runs_once(python):
    code = (
        "import duckdb\nruns = []\ndef fail(n: int) -> int:\n    runs.append(n)\n    return 1 // 0\n"
        "duckdb.create_function('fail', fail, side_effects=True)\nduckdb.sql('select fail(7)')"
    )
    assert "ZeroDivisionError" in python.run(code).error["value"]
    assert python.run("runs").text == "[7]"


@pytest.mark.parametrize("figure", [BAD_TITLE, TOO_LARGE], ids=["mathtext", "large"])
@pytest.mark.parametrize("ending", ["figure", "plt.show()", "display(figure)", "pass"])
def test_a_figure_that_cannot_be_drawn(each_venv_server, figure, ending):
    outcome = each_venv_server.run(figure + ending)
    assert (outcome.error["name"], outcome.results, outcome.stderr) == ("ValueError", [], "")
    assert any(word in outcome.error["value"] for word in ("nonesuch", "too large"))
    assert (f"\n    {ending}\n" in outcome.error["traceback"]) == (ending != "pass")
    assert_clean(outcome.error["traceback"])
    after = each_venv_server.run("plt.get_fignums()")
    assert (after.text, len(after.results)) == ("[]", 1)


def test_the_cell_goes_on_after_a_figure_has_failed(python):
    outcome = python.run(BAD_TITLE + "plt.subplots(dpi=20)\nplt.show()\nprint('after')")
    assert (outcome.error["name"], outcome.stdout) == ("ValueError", "after\n")
    assert ["png" in result for result in outcome.results] == [True]


def test_the_cells_own_exception_comes_before_a_failed_figure(python):
    outcome = python.run(BAD_TITLE + "plt.show()\n1 / 0")
    assert outcome.error["name"] == "ZeroDivisionError"
    assert outcome.stderr.startswith("cellrun: image/png is left out of this result: ValueError")


@pytest.mark.parametrize(
    "code",
    [
        BAD.format("ValueError") + "display(Bad())",
        "class Half:\n    def _repr_html_(self): raise ValueError\nHalf()",
        "class Half:\n    def _repr_mimebundle_(self, **_): raise ValueError\nHalf()",
        BAD_TITLE + "import threading\nthread = threading.Thread(target=plt.show)\n"
        "thread.start(); thread.join()",
    ],
    ids=["display", "html", "mimebundle", "thread"],
)
def test_other_failures_stay_a_line_on_stderr(python, code):
    outcome = python.run(code)
    assert (outcome.error, outcome.stderr.count("\n")) == (None, 1)
    assert "is left out of this result: ValueError" in outcome.stderr


@pytest.mark.parametrize("method", ["_ipython_display_", "_repr_mimebundle_"])
def test_the_warning_names_a_failed_method_that_has_no_mime_type(python, method):
    outcome = python.run(
        f"class Shown:\n    def {method}(self, **options): raise ValueError('no')\n"
        "    def __repr__(self): return 'text'\nShown()"
    )
    assert outcome.text == "text"
    assert outcome.stderr == (
        f"cellrun: the output of {method} is left out of this result: ValueError: no\n"
    )
