"""Tests chart extraction: a cell plots known data, and the real SDK must parse that data back.

The cases are in the package `plots`.
"""

import pytest
from e2b_code_interpreter import Sandbox
from plots import bars, boxes_and_pies, figures, points
from plots.sample import PRELUDE

pytestmark = pytest.mark.release_only

TABLES = {
    "line": points.LINES,
    "date": points.DATES,
    "scatter": points.SCATTERS,
    "bar": bars.BARS,
    "histogram": bars.HISTOGRAMS,
    "box": boxes_and_pies.BOXES,
    "pie": boxes_and_pies.PIES,
    "layout": figures.LAYOUTS,
    "unknown": figures.UNKNOWNS,
}
PLOTS = [
    pytest.param(*plot, id=f"{kind}: {name}")
    for kind, table in TABLES.items()
    for name, plot in table.items()
]


@pytest.fixture(scope="module")
def run(each_venv_server):
    """A function that runs a cell through the SDK, in a context that has the sample data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("E2B_DEBUG", "true")
        patch.setenv("E2B_SANDBOX_URL", each_venv_server.url)
        sandbox = Sandbox.create()

        def run(cell):
            execution = sandbox.run_code(cell)
            assert execution.error is None, execution.error.traceback
            return execution

        run(PRELUDE)
        yield run
    # Skips the descriptor check, because the SDK keeps its connections open.
    each_venv_server.stop()


def chart_of(run, cell):
    (result,) = run(f"{cell}\nplt.show()").results
    assert result.png
    return result.chart


def select_expected(parsed, expected):
    """Converts the SDK's objects to plain values, keeping only the attributes in `expected`."""
    if isinstance(expected, dict) and parsed is not None:
        return {
            key: select_expected(getattr(parsed, key, "absent"), expected[key]) for key in expected
        }
    if isinstance(expected, list) and isinstance(parsed, list | tuple):
        return [*map(select_expected, parsed, expected), *parsed[len(expected) :]]
    return parsed


@pytest.mark.parametrize(("cell", "expected"), PLOTS)
def test_the_chart_holds_the_plotted_data(run, cell, expected):
    assert select_expected(chart_of(run, cell), expected) == expected


def test_whole_numbers_are_written_as_floats(run):
    chart = chart_of(run, "plt.plot([1, 2], [3, 4]); plt.xticks([1, 2])")
    assert (
        repr((chart.elements[0].points, chart.x_ticks)) == "([(1.0, 3.0), (2.0, 4.0)], [1.0, 2.0])"
    )


def test_a_long_line_keeps_all_its_points(run):
    chart = chart_of(run, "plt.plot(np.arange(100_000) / 2)")
    assert chart.elements[0].points == [(x, x / 2) for x in range(100_000)]


def test_extracting_a_chart_does_not_change_the_figure(run):
    cell = """
from cellrun_kernel.charts import extract
from matplotlib.backends.backend_agg import FigureCanvasAgg
figure, (top, bottom) = plt.subplots(2)
dated("D").plot(ax=top, legend=True)
wide.plot.bar(ax=bottom)
plt.close()
def pixels():
    return FigureCanvasAgg(figure).print_to_buffer()
before = pixels()
(extract(figure)["type"], pixels() == before)
"""
    assert run(cell).text == "('superchart', True)"
