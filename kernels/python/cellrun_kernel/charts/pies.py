"""Builds charts of the type `pie`, from pie and donut plots."""

import cmath
import math
from collections.abc import Iterable, Sequence

import matplotlib
from matplotlib.patches import Wedge
from matplotlib.text import Text

from cellrun_kernel.charts.common import Fields, round_within
from cellrun_kernel.charts.legends import LegendItem, visible_label
from cellrun_kernel.charts.subplot import Subplot

# The rounding error of an angle. matplotlib before 3.11 computes angles in single precision.
_NOISE_DEGREES = 1e-4 if matplotlib.__version_info__ < (3, 11) else 1e-10


def read_pie(subplot: Subplot, wedges: Sequence[Wedge]) -> Fields:
    """Returns the chart, with one element for each wedge."""
    items = [LegendItem.of(wedge) for wedge in wedges]
    elements = [
        {
            "label": visible_label(item.label) or name or _text_at(wedge, subplot.axes.texts),
            "angle": round_within(abs(float(wedge.theta2) - float(wedge.theta1)), _NOISE_DEGREES),
            "radius": round_within(wedge.r, 1e-12),
        }
        for wedge, item, name in zip(wedges, items, subplot.legends.names(items), strict=True)
    ]
    return subplot.chart("pie", elements)


def _text_at(wedge: Wedge, texts: Iterable[Text]) -> str | None:
    """Returns the text on the line through the middle of a wedge, if there is exactly one.

    matplotlib's pie_label() leaves no other link between a wedge and its label.
    """
    middle = cmath.rect(1, math.radians((wedge.theta1 + wedge.theta2) / 2))
    found = []
    for text in texts:
        words = text.get_text()
        # A text that has a percent sign, or does not start with a letter, may be the wedge's size.
        if words[:1].isalpha() and "%" not in words:
            place = (complex(*text.get_unitless_position()) - complex(*wedge.center)) / middle
            if abs(place.imag) < 1e-9 * place.real:
                found.append(words)
    return found[0] if len(found) == 1 else None
