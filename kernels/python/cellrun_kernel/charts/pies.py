"""Pie charts, and donuts."""

import cmath
import math
from collections.abc import Iterable, Sequence

import matplotlib
from matplotlib.patches import Wedge
from matplotlib.text import Text

from cellrun_kernel.charts.common import Fields, shortest
from cellrun_kernel.charts.legends import Mark, public
from cellrun_kernel.charts.subplot import Panel

# Older releases work out the angles in single precision.
_NOISE_DEGREES = 1e-4 if matplotlib.__version_info__ < (3, 11) else 1e-10


def read_pie(panel: Panel, wedges: Sequence[Wedge]) -> Fields:
    marks = [Mark.of(wedge) for wedge in wedges]
    elements = [
        {
            "label": public(mark.label) or name or _text_at(wedge, panel.axes.texts),
            "angle": shortest(abs(float(wedge.theta2) - float(wedge.theta1)), _NOISE_DEGREES),
            "radius": shortest(wedge.r, 1e-12),
        }
        for wedge, mark, name in zip(wedges, marks, panel.legends.names(marks), strict=True)
    ]
    return panel.chart("pie", elements)


def _text_at(wedge: Wedge, texts: Iterable[Text]) -> str | None:
    """The words on the wedge's middle line. pie_label() leaves no other link between the two."""
    middle = cmath.rect(1, math.radians((wedge.theta1 + wedge.theta2) / 2))
    found = []
    for text in texts:
        words = text.get_text()
        if words[:1].isalpha() and "%" not in words:  # anything else may be the wedge's size
            place = (complex(*text.get_unitless_position()) - complex(*wedge.center)) / middle
            if abs(place.imag) < 1e-9 * place.real:
                found.append(words)
    return found[0] if len(found) == 1 else None
