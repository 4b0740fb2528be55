"""One axes in its setting: the words and the rulers that go with whatever is drawn on it."""

from functools import cached_property
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from cellrun_kernel.charts.axis import Ruler
from cellrun_kernel.charts.common import Fields, Inexpressible
from cellrun_kernel.charts.legends import Legends

_TITLE_PLACES: tuple[Literal["center", "left", "right"], ...] = ("center", "left", "right")


class Panel:
    """Twins are drawn as one plot, so each takes from the others what it lacks itself."""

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
        containers = (each for axes in (self.axes, *self._x_twins) for each in axes.containers)
        return any(isinstance(each, BarContainer) for each in containers)

    @cached_property
    def legends(self) -> Legends:
        return Legends(self.axes, self._twins)

    @cached_property
    def x(self) -> Ruler:
        labels = (each.get_xlabel() for each in (self.axes, *self._x_twins))
        return Ruler(self.axes.xaxis, next(filter(None, labels), self.axes.figure.get_supxlabel()))

    @cached_property
    def y(self) -> Ruler:
        labels = (each.get_ylabel() for each in (self.axes, *self._y_twins))
        return Ruler(self.axes.yaxis, next(filter(None, labels), self.axes.figure.get_supylabel()))

    def twins_along(self, *, is_horizontal: bool) -> list[Axes]:
        """Those that share the axis along which such bars stand."""
        return self._y_twins if is_horizontal else self._x_twins

    def oriented(self, are_horizontal: set[bool]) -> tuple[Ruler, Ruler]:
        """The ruler of the categories and that of the values, for bars or boxes."""
        if len(are_horizontal) != 1:
            raise Inexpressible("both horizontal and vertical")
        categories, values = (self.y, self.x) if True in are_horizontal else (self.x, self.y)
        if values.calendar or values.categories:
            raise Inexpressible("values that are not numbers")
        return categories, values

    def chart(self, kind: str, elements: list[Fields], **fields: object) -> Fields:
        return {"type": kind, "title": self.title, **fields, "elements": elements}


def _overlaid(axes: Axes, sharers: list[Axes]) -> list[Axes]:
    place = axes.get_position(original=True).bounds
    return [
        other
        for other in sharers
        if other is not axes
        and other.figure is axes.figure
        and np.allclose(other.get_position(original=True).bounds, place)
    ]
