"""One matplotlib Axes with its title, legends and two axes, which all types of chart need."""

from functools import cached_property
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from cellrun_kernel.charts.axis import ChartAxis
from cellrun_kernel.charts.common import Fields, UnsupportedChart
from cellrun_kernel.charts.legends import Legends

_TITLE_PLACES: tuple[Literal["center", "left", "right"], ...] = ("center", "left", "right")


class Subplot:
    """Wraps an Axes, and fills in a missing title, label or legend from its twins.

    Twins are axes that share an axis and are drawn in the same place, as twinx() makes them. A
    person sees them as one plot.
    """

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self._x_twins = _overlaid(axes, axes.get_shared_x_axes().get_siblings(axes))
        self._y_twins = _overlaid(axes, axes.get_shared_y_axes().get_siblings(axes))
        self._twins = [*self._x_twins, *self._y_twins]

    @property
    def title(self) -> str | None:
        titles = (each.get_title(at) for each in (self.axes, *self._twins) for at in _TITLE_PLACES)
        return next(filter(None, titles), None)

    @property
    def has_bars(self) -> bool:
        """Returns whether this subplot, or a twin that shares its x axis, has bars."""
        containers = (each for axes in (self.axes, *self._x_twins) for each in axes.containers)
        return any(isinstance(each, BarContainer) for each in containers)

    @cached_property
    def legends(self) -> Legends:
        return Legends(self.axes, self._twins)

    @cached_property
    def x(self) -> ChartAxis:
        labels = (each.get_xlabel() for each in (self.axes, *self._x_twins))
        return ChartAxis(
            self.axes.xaxis, next(filter(None, labels), self.axes.figure.get_supxlabel())
        )

    @cached_property
    def y(self) -> ChartAxis:
        labels = (each.get_ylabel() for each in (self.axes, *self._y_twins))
        return ChartAxis(
            self.axes.yaxis, next(filter(None, labels), self.axes.figure.get_supylabel())
        )

    def twins_along(self, *, is_horizontal: bool) -> list[Axes]:
        """Returns the twins that share the category axis of bars with the given orientation."""
        return self._y_twins if is_horizontal else self._x_twins

    def category_and_value_axes(self, are_horizontal: set[bool]) -> tuple[ChartAxis, ChartAxis]:
        """Returns the category axis and the value axis of bars or boxes.

        `are_horizontal` is the set of their orientations. Raises UnsupportedChart if the
        orientations are mixed, or if the values are dates or strings.
        """
        if len(are_horizontal) != 1:
            raise UnsupportedChart("both horizontal and vertical")
        categories, values = (self.y, self.x) if True in are_horizontal else (self.x, self.y)
        if values.date_converter or values.categories:
            raise UnsupportedChart("values that are not numbers")
        return categories, values

    def chart(self, kind: str, elements: list[Fields], **fields: object) -> Fields:
        """Returns a chart of the type `kind`, with this subplot's title and the given fields."""
        return {"type": kind, "title": self.title, **fields, "elements": elements}


def _overlaid(axes: Axes, siblings: list[Axes]) -> list[Axes]:
    """Returns those of the siblings that are drawn in the same place as `axes`."""
    place = axes.get_position(original=True).bounds
    return [
        other
        for other in siblings
        if other is not axes
        and other.figure is axes.figure
        and np.allclose(other.get_position(original=True).bounds, place)
    ]
