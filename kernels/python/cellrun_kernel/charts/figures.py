"""Builds the chart of a whole figure: picks the axes that hold data, and a chart type for each."""

from collections.abc import Iterable, Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cellrun_kernel.charts.bars import BarChart
from cellrun_kernel.charts.boxes import read_boxes
from cellrun_kernel.charts.classify import bar_sets, classify_artists, is_shown, plotted_on
from cellrun_kernel.charts.common import Fields, UnsupportedChart
from cellrun_kernel.charts.legends import visible_label
from cellrun_kernel.charts.pies import read_pie
from cellrun_kernel.charts.points import read_points
from cellrun_kernel.charts.subplot import Subplot


def extract(figure: Figure) -> Fields | None:
    """Returns the chart of a figure that has just been rendered, or None if the figure is empty."""
    title = figure.get_suptitle() or None
    charts = [_read(Subplot(axes)) for axes in _axes_with_data(figure.axes)]
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    if charts:
        return charts[0] | {"title": charts[0]["title"] or title}
    if figure.artists or figure.images or figure.lines or figure.patches:
        return {"type": "unknown", "title": title, "elements": []}
    return None


def _axes_with_data(candidates: Iterable[Axes]) -> Iterator[Axes]:
    """Yields the given axes and their insets, except hidden or empty axes and colour bars."""
    for axes in candidates:
        if axes.get_visible() and not hasattr(axes, "_colorbar"):
            if any(map(is_shown, plotted_on(axes))):
                yield axes
            yield from _axes_with_data(
                child for child in axes.child_axes if isinstance(child, Axes)
            )


def _read(subplot: Subplot) -> Fields:
    """Returns the chart of one subplot, which has the type `unknown` if it cannot be read."""
    try:
        layers = _layers(subplot)
    # This is UnsupportedChart, or an error from artists in a state that this package does not
    # expect.
    except Exception:
        return subplot.chart("unknown", [])
    return layers[0] if len(layers) == 1 else subplot.chart("superchart", layers)


def _layers(subplot: Subplot) -> list[Fields]:
    """Returns one chart for each type of data on the subplot. May raise UnsupportedChart."""
    contents = classify_artists(subplot.axes)
    traces = contents.traces
    if contents.wedges:
        if contents.bars or contents.boxes or traces:
            raise UnsupportedChart("a pie among other data")
        return [read_pie(subplot, contents.wedges)]

    layers = []
    if contents.bars:
        twins = subplot.twins_along(is_horizontal=contents.bars[0].is_horizontal)
        bars = BarChart(subplot, contents.bars, [each for twin in twins for each in bar_sets(twin)])
        layers.append(bars.read())
        traces = [
            each
            for each in traces
            if visible_label(each.label)
            or not (each.is_joined and bars.is_density_curve(len(each.xy)))
        ]
    if contents.boxes:
        layers.append(read_boxes(subplot, contents.boxes))
        # Leave out markers over a box plot. They are the observations that the boxes summarize.
        traces = [each for each in traces if each.is_joined]
    if traces:
        layers.append(read_points(subplot, traces))
    if not layers:
        raise UnsupportedChart("only shapes and text")
    return layers
