"""From a figure to its chart: which axes count, and which type each one gives."""

from collections.abc import Iterable, Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cellrun_kernel.charts.bars import BarChart
from cellrun_kernel.charts.boxes import read_boxes
from cellrun_kernel.charts.classify import bar_sets, plotted_on, shows, survey
from cellrun_kernel.charts.common import Fields, Inexpressible
from cellrun_kernel.charts.legends import public
from cellrun_kernel.charts.pies import read_pie
from cellrun_kernel.charts.points import read_points
from cellrun_kernel.charts.subplot import Panel


def extract(figure: Figure) -> Fields | None:
    """The chart of a figure that has just been rendered, or None if nothing is drawn on it."""
    title = figure.get_suptitle() or None
    charts = [_read(Panel(axes)) for axes in _in_use(figure.axes)]
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    if charts:
        return charts[0] | {"title": charts[0]["title"] or title}
    if figure.artists or figure.images or figure.lines or figure.patches:
        return {"type": "unknown", "title": title, "elements": []}
    return None


def _in_use(candidates: Iterable[Axes]) -> Iterator[Axes]:
    """With their insets, and without those that are hidden, empty or a colour bar."""
    for axes in candidates:
        if axes.get_visible() and not hasattr(axes, "_colorbar"):
            if any(map(shows, plotted_on(axes))):
                yield axes
            yield from _in_use(child for child in axes.child_axes if isinstance(child, Axes))


def _read(panel: Panel) -> Fields:
    try:
        layers = _layers(panel)
    except Exception:  # Inexpressible, or artists in a state that no reader foresaw
        return panel.chart("unknown", [])
    return layers[0] if len(layers) == 1 else panel.chart("superchart", layers)


def _layers(panel: Panel) -> list[Fields]:
    """A chart for each type of data on the axes."""
    drawing = survey(panel.axes)
    traces = drawing.traces
    if drawing.wedges:
        if drawing.bars or drawing.boxes or traces:
            raise Inexpressible("a pie among other data")
        return [read_pie(panel, drawing.wedges)]

    layers = []
    if drawing.bars:
        twins = panel.twins_along(is_horizontal=drawing.bars[0].is_horizontal)
        bars = BarChart(panel, drawing.bars, [each for twin in twins for each in bar_sets(twin)])
        layers.append(bars.read())
        traces = [
            each
            for each in traces
            if public(each.label) or not (each.is_joined and bars.is_fitted_by(len(each.xy)))
        ]
    if drawing.boxes:
        layers.append(read_boxes(panel, drawing.boxes))
        traces = [each for each in traces if each.is_joined]  # markers are what the boxes sum up
    if traces:
        layers.append(read_points(panel, traces))
    if not layers:
        raise Inexpressible("only shapes and text")
    return layers
